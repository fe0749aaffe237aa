//! What a request to the Kubernetes API asks for. Pure, and fuzzed.

pub mod accept;
pub mod request;
pub mod selector;
#[cfg(test)]
pub mod tests;

/// A resource version. The hub records only resources whose versions are numbers, as etcd's are.
pub type Version = u64;
