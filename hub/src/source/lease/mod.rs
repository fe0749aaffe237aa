//! The kubelet's own lease: the node's proof of life. Nothing here waits for the cache or a disk.

mod body;
mod courier;
mod memory;
mod renewal;

pub(crate) use self::renewal::OwnLease;
