//! This node's own pods, Node and events, as they are now.

mod events;
mod node;
mod static_pods;

pub(super) use self::node::{NOT_CACHED, OwnNode, runtime_uid};
