//! What `holdfast-ipam` and the hub say to each other: a line of JSON each way on a Unix socket.
//! The socket's name carries the version.

use holdfast_core::ipam::{Attachment, IpConfig, Pod};
use serde::{Deserialize, Serialize};

/// The default of `ipam.runDir`, in the hub's configuration and in the plugin's.
pub const DEFAULT_RUN_DIR: &str = crate::config::DEFAULT_RUN_DIR;
/// The socket's name in that folder.
pub const SOCKET_NAME: &str = "ipam-v1.sock";
/// The longest line that either side reads.
pub const LONGEST_LINE: u64 = 1 << 20;

/// A CNI operation.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// ADD.
    Add {
        /// The interface.
        attachment: Attachment,
        /// Its pod, if the runtime named one.
        pod: Option<Pod>,
        /// The path of its network namespace.
        netns: String,
    },
    /// ADD, for a pod that asks for its addresses.
    AddAt {
        /// The interface.
        attachment: Attachment,
        /// Its pod, if the runtime named one.
        pod: Option<Pod>,
        /// The path of its network namespace.
        netns: String,
        /// At most one of each family.
        wanted: Vec<std::net::IpAddr>,
    },
    /// DEL.
    Delete(Attachment, Option<Pod>),
    /// CHECK.
    Check(Attachment),
    /// GC: a network, and those of its attachments that are still valid.
    CollectGarbage(String, Vec<Attachment>),
    /// STATUS.
    Status,
}

/// The hub's answer.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    /// It is done; with the attachment's addresses for ADD and CHECK.
    Done(Vec<IpConfig>),
    /// The attachment has no addresses.
    Unknown,
    /// It cannot be done now, for this reason.
    Later(String),
    /// The disk failed, in this way.
    DiskFailure(String),
}
