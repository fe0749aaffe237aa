//! Real Kubernetes clusters in network namespaces, and partition drills on them.
//!
//! A [`Cluster`] is a handle. Behind it a supervisor, PID 1 of its own PID namespace, owns the
//! cables and the power switches, and each host's init runs that host's processes. No namespace
//! has a name, so when the supervisor ends, the kernel takes the whole testbed down.

mod addresses;
pub mod bench;
mod cgroups;
pub mod cli;
mod cluster;
mod control;
pub mod csi_plugin;
pub mod drill;
mod folder;
mod host;
mod images;
pub mod light_kubelet;
mod pki;
mod supervisor;
mod tools;
pub mod wait;

pub use addresses::{API_ADDRESSES, CLOUD};
pub use cluster::{Cluster, Kubelet, Login, NodeSpec, Options, SITE_LABEL, Signing, Timings, helm};
pub use host::{Process, ProcessStatus};
pub use pki::Credentials;
pub use supervisor::{HostStatus, Impairment, Limit};
