//! Will this node survive a reboot without the cloud?

mod pods;
mod requests;

use holdfast_proto::names::{AUTONOMY, PEER_PORT};
use jiff::{SignedDuration, Timestamp};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use serde_json::Value;

use super::finding::{Finding, Grade, Judgement};
use super::render::span;
use super::{Heartbeat, Observer, Status, contents};
use crate::answer::Refusal;
use crate::cache::{Cache, Health, Identity};
use crate::identity::Wait;
use crate::images::Lack;
use crate::pool::SiteStatus;
use crate::site_api::UnwellPod;
use crate::systemd::systemctl::{HUB, KUBELET, property};

/// A kubelet rotates with at least a tenth of its certificate's life left: 36 days of a year.
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// All that the running hub can tell.
pub(super) fn examine(
    observer: &Observer,
    unwell: Result<Vec<UnwellPod>, Refusal>,
) -> Vec<Finding> {
    let (status, node) = (observer.status(), observer.own_node());
    let is_volatile = statfs(&status.state_dir).is_ok_and(|fs| fs.filesystem_type() == TMPFS_MAGIC);
    let judgements = [
        ("kubelet", kubelet(status.kubelet)),
        ("disk", disk(&status.cache.health, is_volatile)),
        ("node", start_up(&observer.cache, node.is_some())),
        ("certificates", certificates(&status, Timestamp::now())),
        ("eviction", eviction(&status, &node.unwrap_or_default())),
        ("peers", peers(&status.pool)),
        ("health", health(unwell)),
    ];
    let own = judgements.map(|(check, (grade, detail))| Finding::new(check, grade, detail));
    own.into_iter()
        .chain(observer.images.borrow().iter().map(image))
        .chain(pods::examine(&observer.cache))
        .collect()
}

fn image((reference, lack): (&String, &Lack)) -> Finding {
    let (grade, detail) = match lack {
        Lack::Absent(cause) => (Grade::Missing, format!("is not on the node; {cause}")),
        Lack::Unpinned => (
            Grade::Warning,
            "may be collected; pinning takes containerd 1.7, or CRI-O's pinned_images".into(),
        ),
        Lack::Unknown(cause) => (
            Grade::Warning,
            format!("may be missing; the container runtime: {cause}"),
        ),
    };
    Finding::new("images", grade, format!("{reference} {detail}"))
}

/// The hub's sandbox keeps it from asking systemd, so the command does.
pub(super) fn boot() -> Finding {
    let ask = |name| property(KUBELET, name).unwrap_or_default();
    let (grade, detail) = match sd_notify::booted() {
        Ok(true) => units(&ask("UnitFileState"), &(ask("Wants") + " " + &ask("Requires"))),
        _ => (
            Grade::Warning,
            "systemd does not run this machine; see that the hub starts at boot, before the kubelet".into(),
        ),
    };
    Finding::new("boot", grade, detail)
}

fn units(kubelet_state: &str, kubelet_pulls_in: &str) -> Judgement {
    let problem = if kubelet_state != "enabled" {
        "the kubelet does not start at boot; run `systemctl enable kubelet`"
    } else if !kubelet_pulls_in.split(' ').any(|unit| unit == HUB) {
        "the kubelet's unit does not start the hub; run `holdfast-hub install`"
    } else {
        return (Grade::Ok, "systemd starts the hub, then the kubelet".into());
    };
    (Grade::Missing, problem.into())
}

fn kubelet(heartbeat: Heartbeat) -> Judgement {
    match heartbeat {
        Heartbeat::Silent => (
            Grade::Missing,
            "no lease renewal has come through the hub lately; run `holdfast-hub install`, or see `systemctl status kubelet`".into(),
        ),
        _ => (Grade::Ok, "it speaks through the hub".into()),
    }
}

fn disk(health: &Health, is_volatile: bool) -> Judgement {
    let problem = match health {
        _ if is_volatile => {
            "stateDir is in memory, so a reboot empties it; move it to a disk".into()
        }
        Health::Healthy => return (Grade::Ok, "the cache is being saved".into()),
        Health::Loading => "the cache is still loading; ask again".into(),
        Health::Degraded(cause) if cause.contains("maxSizeMiB") => cause.clone(),
        Health::Degraded(cause) => format!("{cause}; mend the disk, and let the node connect once"),
    };
    (Grade::Missing, problem)
}

/// A kubelet starts no pod before it has these.
fn start_up(cache: &Cache, has_node: bool) -> Judgement {
    let lists = ["pods", "services"].map(|plural| {
        (
            plural,
            contents::listed(cache, Identity::Node, plural).is_some(),
        )
    });
    let lacking: Vec<&str> = ([("the Node", has_node)].into_iter().chain(lists))
        .filter_map(|(what, is_cached)| (!is_cached).then_some(what))
        .collect();
    match lacking.is_empty() {
        true => (
            Grade::Ok,
            "the Node, its pods and the Services are cached".into(),
        ),
        false => (
            Grade::Missing,
            format!(
                "not cached: {}; restart the kubelet while the uplink is up",
                lacking.join(", ")
            ),
        ),
    }
}

fn certificates(status: &Status, now: Timestamp) -> Judgement {
    let end = status.node_certificate.expires;
    let problem = if let Some(problem) = &status.node_certificate.problem {
        problem.clone()
    } else if !status.uses_token && end.duration_since(now) < EXPIRY_NOTICE {
        format!(
            "the node's expires in {}; after a longer outage it takes `holdfast-hub rejoin` to reconnect",
            span(now, end)
        )
    } else if let Some(Wait::Remedy(problem)) = &status.hub_certificate_awaits {
        problem.clone()
    } else if status.hub_certificate.is_none() {
        "the hub has none, so no peer can renew this node's lease; see that holdfast-ctrl runs"
            .into()
    } else if status.uses_token {
        return (Grade::Ok, "the node logs in without one".into());
    } else {
        return (
            Grade::Ok,
            format!("the node's is valid for {}", span(now, end)),
        );
    };
    (Grade::Warning, problem)
}

fn eviction(status: &Status, node: &Value) -> Judgement {
    let autonomy = node["metadata"]["annotations"][AUTONOMY].as_str();
    match (
        &status.pool.name,
        autonomy.filter(|value| *value != "false"),
    ) {
        (Some(pool), _) => (Grade::Ok, format!("the node is a member of {pool}")),
        (None, Some(value)) => (Grade::Ok, format!("the node has {AUTONOMY}={value}")),
        (None, None) => (
            Grade::Warning,
            format!(
                "the cloud will evict the pods of a cut-off node; put it in a NodePool, or annotate it with {AUTONOMY}=true"
            ),
        ),
    }
}

fn health(unwell: Result<Vec<UnwellPod>, Refusal>) -> Judgement {
    const MOST_NAMED: usize = 5;
    let pods = match unwell {
        Ok(pods) if pods.is_empty() => {
            return (Grade::Ok, "each of the node's pods is ready or done".into());
        }
        Ok(pods) => pods,
        Err(refusal) => return (Grade::Warning, refusal.words().1),
    };
    let named = pods.iter().take(MOST_NAMED);
    let named = named.map(|pod| format!("{}/{} ({})", pod.namespace, pod.name, pod.status));
    let more = if pods.len() > MOST_NAMED {
        " and more"
    } else {
        ""
    };
    let named = Vec::from_iter(named).join(", ");
    (
        Grade::Warning,
        format!("not ready now: {named}{more}; see `kubectl describe pod` with site.kubeconfig"),
    )
}

fn peers(pool: &SiteStatus) -> Judgement {
    if pool.unheard.is_empty() {
        // A hub that is cut off, or whose own port is closed, calls too few peers to know more.
        let problem = match (&pool.dead[..], &pool.leader) {
            ([_, ..], _) => format!(
                "the pool takes {} for dead; unless that is so, run `holdfast-hub doctor` there",
                pool.dead.join(", ")
            ),
            ([], None) if pool.members.len() > 1 => format!(
                "this hub hears no leader; unless most of the pool is off, see that TCP port {PEER_PORT} (listen.peers) of this node is open"
            ),
            _ => return (Grade::Ok, "no peer's hub is out of reach".into()),
        };
        return (Grade::Warning, problem);
    }
    let problem = format!(
        "cannot reach the hubs of {}; unless those nodes are off, see that each runs a hub and that TCP port {PEER_PORT} (listen.peers) is open both ways",
        pool.unheard.join(", ")
    );
    (Grade::Warning, problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_that_a_reboot_would_lose_is_missing() {
        let full = Health::Degraded("the disk is full".into());
        assert_eq!(disk(&Health::Healthy, false).0, Grade::Ok);
        assert_eq!(disk(&Health::Healthy, true).0, Grade::Missing);
        assert_eq!(disk(&full, false).0, Grade::Missing);
    }

    #[test]
    fn a_dead_peer_or_a_missing_leader_is_a_warning() {
        let grade = |leader: Option<&str>, dead: &[&str]| {
            let pool = SiteStatus {
                members: vec!["a".into(), "b".into()],
                leader: leader.map(Into::into),
                dead: dead.iter().map(ToString::to_string).collect(),
                ..SiteStatus::default()
            };
            peers(&pool).0
        };
        assert_eq!(grade(Some("a"), &[]), Grade::Ok);
        assert_eq!(grade(Some("a"), &["b"]), Grade::Warning);
        assert_eq!(grade(None, &[]), Grade::Warning);
    }

    #[test]
    fn both_units_must_start_at_boot() {
        let both = format!("network-online.target {HUB}");
        assert_eq!(units("enabled", &both).0, Grade::Ok);
        assert_eq!(units("enabled-runtime", &both).0, Grade::Missing);
        assert_eq!(units("enabled", "network-online.target").0, Grade::Missing);
    }
}
