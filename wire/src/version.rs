//! Resource versions.

/// A resource version. The hub records only resources whose versions are numbers, as etcd's are.
pub type Version = u64;
