//! What Holdfast's programs agree on: gRPC services, resource types and names.

pub mod duration;
pub mod evictions;
pub mod fleet;
pub mod ipam;
pub mod names;
pub mod node_addresses;
pub mod node_pool;
pub mod site_leases;
pub mod spares;

/// The gRPC service between the hubs of a pool.
#[allow(missing_docs, reason = "generated code")]
#[allow(clippy::allow_attributes_without_reason, reason = "generated code")]
pub mod peer {
    tonic::include_proto!("holdfast.peer.v1");
}

/// The part of a container runtime's service that Holdfast uses.
#[allow(missing_docs, reason = "generated code")]
#[allow(clippy::allow_attributes_without_reason, reason = "generated code")]
pub mod cri {
    tonic::include_proto!("runtime.v1");
}

/// The part of a CSI node plugin's service that Holdfast uses.
#[allow(missing_docs, reason = "generated code")]
#[allow(clippy::allow_attributes_without_reason, reason = "generated code")]
pub mod csi {
    tonic::include_proto!("csi.v1");
}

/// The service by which a plugin makes itself known to the kubelet.
#[allow(missing_docs, reason = "generated code")]
#[allow(clippy::allow_attributes_without_reason, reason = "generated code")]
pub mod plugin_registration {
    tonic::include_proto!("pluginregistration");
}

/// The part of containerd's own API that labels images.
#[allow(missing_docs, reason = "generated code")]
#[allow(clippy::allow_attributes_without_reason, reason = "generated code")]
pub mod containerd {
    tonic::include_proto!("containerd.services.images.v1");
}
