//! Keeps the images that the node needs on its disk, and safe from the kubelet's collection.

mod keeper;
mod store;

pub(crate) use self::keeper::{Lack, Parts, start};
