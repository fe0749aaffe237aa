//! What the API server says of this node, for the parts of the hub that act on it.

mod follow;
mod objects;
mod own;
mod request;
mod setting;

pub(crate) use self::follow::{Currency, Seen, follow};
pub(crate) use self::objects::Cloud;
pub(crate) use self::own::Own;
pub(crate) use self::request::{Failure, answer};
pub(crate) use self::setting::remember;
