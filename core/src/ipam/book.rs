//! What a hub must remember about its addresses across restarts.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::Settings;

/// A pod, as the container runtime names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pod {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID, which some runtimes do not pass.
    pub uid: Option<String>,
}

impl Pod {
    /// Whether both name one pod, as far as can be told.
    pub fn is(&self, other: &Self) -> bool {
        let uids = self.uid.as_ref().zip(other.uid.as_ref());
        (&self.namespace, &self.name) == (&other.namespace, &other.name)
            && uids.is_none_or(|(one, other)| one == other)
    }
}

/// One interface of one sandbox on one network: what CNI calls an attachment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attachment {
    /// The network's name.
    pub network: String,
    /// The sandbox's container ID.
    pub container: String,
    /// The interface's name in the sandbox.
    pub interface: String,
}

/// An address with what a pod needs to use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IpConfig {
    /// The address.
    pub address: IpAddr,
    /// The length of its subnet's prefix.
    pub prefix_length: u8,
    /// Its subnet's gateway.
    pub gateway: IpAddr,
}

/// The durable part of a [`WarmPool`](super::WarmPool). This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Book {
    pub(super) node_uid: Option<String>,
    pub(super) record_uid: Option<String>,
    pub(super) settings: Option<Settings>,
    pub(super) granted: BTreeSet<IpAddr>,
    pub(super) released: BTreeSet<IpAddr>,
    pub(super) cooling: BTreeSet<IpAddr>,
    pub(super) assignments: Vec<Assignment>,
    pub(super) recovery: Recovery,
}

/// A new book may replace a lost one, whose pods still run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Recovery {
    /// No grant has been seen yet.
    #[default]
    Blank,
    /// These were granted before the book began, and the node's pods have not been listed.
    Unlisted(BTreeSet<IpAddr>),
    /// The pods were listed once, but one may have had one of these and not yet have said so.
    Listed(BTreeSet<IpAddr>),
    /// The book knows every address in use.
    Complete,
}

/// The addresses of one interface of a pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Assignment {
    pub(super) pod: Option<Pod>,
    /// The latest attachment; none for a pod that was found in a listing.
    pub(super) attachment: Option<Attachment>,
    /// The sandbox's network namespace, if the hub can watch it.
    pub(super) netns: Option<String>,
    /// The sandbox is gone, and the addresses are kept for the pod's next one.
    pub(super) stopped: bool,
    pub(super) pool: String,
    #[serde(rename = "leases")]
    pub(super) ip_configs: Vec<IpConfig>,
}

impl Assignment {
    pub(super) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.ip_configs.iter().map(|ip_config| ip_config.address)
    }

    pub(super) fn is_of(&self, pod: &Pod) -> bool {
        self.pod.as_ref().is_some_and(|own| own.is(pod))
    }

    pub(super) fn is_attached_as(&self, attachment: &Attachment) -> bool {
        !self.stopped && self.attachment.as_ref() == Some(attachment)
    }

    /// Whether `attachment` is this one's interface in a later sandbox of `pod`.
    pub(super) fn continues_in(&self, pod: &Pod, attachment: &Attachment) -> bool {
        let same_interface = |old: &Attachment| {
            old.network == attachment.network && old.interface == attachment.interface
        };
        self.is_of(pod) && self.attachment.as_ref().is_none_or(same_interface)
    }
}

impl Book {
    /// Whether it holds no address in any state.
    pub fn is_empty(&self) -> bool {
        self.settings.is_none() && self.granted.is_empty() && self.assignments.is_empty()
    }

    pub(super) fn assigned(&self) -> BTreeSet<IpAddr> {
        let assignments = self.assignments.iter();
        assignments.flat_map(Assignment::addresses).collect()
    }

    /// Whether no new pod may have `address` yet, though none is known to have it.
    pub(super) fn is_resting(&self, address: &IpAddr) -> bool {
        self.cooling.contains(address)
            || matches!(&self.recovery,
                Recovery::Unlisted(doubtful) | Recovery::Listed(doubtful) if doubtful.contains(address))
    }

    /// The granted addresses that no pod has or has just had.
    pub(super) fn idle(&self) -> impl DoubleEndedIterator<Item = IpAddr> {
        let assigned = self.assigned();
        self.granted.iter().copied().filter(move |address| {
            !(assigned.contains(address)
                || self.released.contains(address)
                || self.is_resting(address))
        })
    }

    /// The addresses that a new pod may have.
    pub(super) fn warm(&self) -> impl DoubleEndedIterator<Item = IpConfig> {
        self.idle().filter_map(|address| self.ip_config(address))
    }

    pub(super) fn ip_config(&self, address: IpAddr) -> Option<IpConfig> {
        self.settings.as_ref()?.ranges.ip_config(address)
    }
}
