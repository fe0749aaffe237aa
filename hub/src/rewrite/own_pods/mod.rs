//! Shows the kubelet its pods as it must run them now: spares at their stages, and images that
//! need no registry while there is none.

mod pull_policy;
mod rewriter;
mod spare;

pub(crate) use self::pull_policy::Registries;
pub(crate) use self::rewriter::OwnPods;
