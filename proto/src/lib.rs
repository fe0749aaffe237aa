//! What Holdfast's programs agree on: gRPC services, resource types and names.

pub mod names;
pub mod node_pool;

/// The gRPC service between the hubs of a pool.
#[allow(missing_docs, reason = "generated code")]
#[allow(clippy::allow_attributes_without_reason, reason = "generated code")]
pub mod peer {
    tonic::include_proto!("holdfast.peer.v1");
}
