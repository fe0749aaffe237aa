//! Asks the pool's other hubs of their nodes, and answers them.

mod client;
mod outlines;
mod packing;
mod service;

pub(super) use self::client::{Peers, Reply};
pub(super) use self::outlines::outlines;
pub(super) use self::packing::unpack;
pub(super) use self::service::Answers;
