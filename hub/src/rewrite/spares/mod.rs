//! Shows the kubelet each spare pod as its stage needs.

mod pod;
mod rewriter;

pub(crate) use self::rewriter::Spares;
