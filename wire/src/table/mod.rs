//! The rows that `kubectl get` prints, as the API server would make them.

mod cell;
mod event;
mod kind;
mod network;
mod node;
mod pod;

pub use self::kind::Kind;
pub use self::pod::PodSummary;
