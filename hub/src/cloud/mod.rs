//! What the API server says of this node, for the parts of the hub that act on it.

mod follow;
mod node_clients;
mod objects;
mod request;
mod setting;

pub(crate) use self::follow::{Seen, WatchState, follow};
pub(crate) use self::node_clients::NodeClients;
pub(crate) use self::objects::Cloud;
pub(crate) use self::request::{Failure, answer};
pub(crate) use self::setting::remember;
