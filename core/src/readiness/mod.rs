//! Whether a CSI driver is ready, so that its startup taint may go.

use std::collections::BTreeMap;

/// A taint `<driver>/agent-not-ready` waits for that driver.
const TAINT_SUFFIX: &str = "/agent-not-ready";

/// The driver that the taint `key` waits for. `mapped` names drivers for other keys.
pub fn driver_of<'a>(key: &'a str, mapped: &'a BTreeMap<String, String>) -> Option<&'a str> {
    let by_name = || key.strip_suffix(TAINT_SUFFIX);
    mapped.get(key).map(String::as_str).or_else(by_name)
}

/// A driver as the CSINode lists it, or as it describes itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Driver {
    /// The storage system's name for this node.
    pub node_id: String,
    /// The most volumes that it can attach, if there is a limit.
    pub volume_limit: Option<i64>,
}

/// What is known of one driver on this node.
#[derive(Clone, Copy, Debug)]
pub struct Evidence<'a> {
    /// The Node's UID.
    pub node_uid: &'a str,
    /// The UID of the Node that owns the CSINode.
    pub owner_uid: Option<&'a str>,
    /// The driver's entry in the CSINode.
    pub listed: Option<&'a Driver>,
    /// What the driver says now, if it answers.
    pub running: Option<&'a Driver>,
    /// The Node's status is from before the host's last boot.
    pub kubelet_is_behind: bool,
    /// The configuration requires a volume count, whatever the driver says.
    pub count_required: bool,
}

/// What a driver's taint still waits for. It reads as the rest of a sentence about the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Wait {
    /// There is no entry.
    #[error("has not registered with the kubelet")]
    Unlisted,
    /// The CSINode is that of a deleted Node.
    #[error("is listed only in the CSINode of an earlier Node")]
    EarlierNode,
    /// The entry is left from before a reboot or a crash.
    #[error("is listed in the CSINode but is not running")]
    NotRunning,
    /// The driver runs, but the entry must be from before the boot.
    #[error("is listed from before the last boot, since which the kubelet has not reported")]
    EarlierBoot,
    /// The driver runs, but the entry is from an earlier registration.
    #[error("has not registered again under its present node ID")]
    EarlierRegistration,
    /// The scheduler would not know how many volumes fit.
    #[error("has no allocatable volume count in the CSINode")]
    NoCount,
}

impl Evidence<'_> {
    /// `Ok` if the driver is ready.
    pub fn judge(self) -> Result<(), Wait> {
        let listed = self.listed.ok_or(Wait::Unlisted)?;
        if self.owner_uid != Some(self.node_uid) {
            return Err(Wait::EarlierNode);
        }
        let running = self.running.ok_or(Wait::NotRunning)?;
        if self.kubelet_is_behind {
            return Err(Wait::EarlierBoot);
        }
        if running.node_id != listed.node_id {
            return Err(Wait::EarlierRegistration);
        }
        let count_expected = self.count_required || running.volume_limit.is_some();
        if count_expected && listed.volume_limit.is_none() {
            return Err(Wait::NoCount);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taints_name_their_drivers() {
        let mapped = BTreeMap::from([("example.com/storage".to_owned(), "nfs".to_owned())]);
        for (key, driver) in [
            ("ebs.csi.aws.com/agent-not-ready", Some("ebs.csi.aws.com")),
            ("example.com/storage", Some("nfs")),
            ("node.kubernetes.io/not-ready", None),
            ("agent-not-ready", None),
        ] {
            assert_eq!(driver_of(key, &mapped), driver, "{key}");
        }
    }

    #[test]
    fn a_driver_is_ready_only_when_listed_for_this_node_and_running() {
        let driver = |node_id: &str, volume_limit| Driver {
            node_id: node_id.to_owned(),
            volume_limit,
        };
        let (plain, limited, other) = (driver("a", None), driver("a", Some(8)), driver("b", None));
        let (plain, limited, other) = (Some(&plain), Some(&limited), Some(&other));
        let own = Some("uid");
        for (owner_uid, listed, running, count_required, expected) in [
            (own, plain, plain, false, Ok(())),
            (own, limited, limited, true, Ok(())),
            (own, None, plain, false, Err(Wait::Unlisted)),
            (Some("old"), plain, plain, false, Err(Wait::EarlierNode)),
            (None, plain, plain, false, Err(Wait::EarlierNode)),
            (own, limited, None, false, Err(Wait::NotRunning)),
            (own, plain, plain, false, Err(Wait::EarlierBoot)),
            (own, other, plain, false, Err(Wait::EarlierRegistration)),
            (own, plain, limited, false, Err(Wait::NoCount)),
            (own, plain, plain, true, Err(Wait::NoCount)),
        ] {
            let evidence = Evidence {
                node_uid: "uid",
                owner_uid,
                listed,
                running,
                kubelet_is_behind: expected == Err(Wait::EarlierBoot),
                count_required,
            };
            assert_eq!(evidence.judge(), expected, "{evidence:?}");
        }
    }
}
