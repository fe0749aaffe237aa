//! What a `NodePool` says of its site as a whole, and what a hub says of its readiness.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a site stands, worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum SiteState {
    /// No member reaches the cloud.
    Dark,
    /// Some members are cut off or lost.
    Degraded,
    /// All are back, and their links have yet to hold for `settle`.
    Recovering,
    /// All reach the cloud.
    Connected,
    /// It has no members.
    Empty,
}

impl SiteState {
    /// Worst first.
    pub const ALL: [Self; 5] = [
        Self::Dark,
        Self::Degraded,
        Self::Recovering,
        Self::Connected,
        Self::Empty,
    ];
}

/// The part of a pool's status that is for operators. No hub and no verdict goes by it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    /// Dark, Degraded, Recovering, Connected or Empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<SiteState>,
    /// When that began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// When `maxHold` runs out for the first of its held members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_ends: Option<Time>,
    /// When the first of its members' certificates expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_expire: Option<Time>,
    /// How many members would survive a reboot without the cloud, such as `2/3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offline_ready: Option<String>,
    /// The releases of its hubs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hub_versions: Option<Vec<String>>,
    /// `Connected` and `OfflineReady`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Vec<Condition>>,
    /// Its last ten outages, oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outages: Option<Vec<Outage>>,
}

/// A time in which a site was not wholly connected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outage {
    /// When the first member was missed.
    pub began: Time,
    /// Absent while it lasts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Time>,
    /// The worst state that it reached.
    pub state: SiteState,
    /// The members that were lost in it, up to ten.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_nodes: Vec<String>,
    /// The pods that those had, apart from DaemonSets' and static ones.
    #[serde(default)]
    pub lost_pods: i32,
}

/// What ends the message of a node's `OfflineReady` condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HubFacts {
    /// The hub's release.
    pub version: String,
    /// When the first of the node's certificates expires, if it has any.
    pub credentials_expire: Option<Timestamp>,
}

const FACTS: &str = " Hub ";
const EXPIRY: &str = "; credentials expire at ";

impl HubFacts {
    /// `verdict`, and these facts.
    pub fn after(&self, verdict: &str) -> String {
        let expiry = self.credentials_expire.map(|at| format!("{EXPIRY}{at:.0}"));
        format!(
            "{verdict}{FACTS}{}{}.",
            self.version,
            expiry.unwrap_or_default()
        )
    }

    /// The verdict and the facts of a message. A node wrote it, so it may hold anything.
    pub fn read(message: &str) -> Option<(&str, Self)> {
        let (verdict, facts) = message.strip_suffix('.')?.rsplit_once(FACTS)?;
        let (version, expiry) = facts.split_once(EXPIRY).unwrap_or((facts, ""));
        let is_plain = version.len() <= 32
            && version
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c));
        let (version, credentials_expire) = (version.to_owned(), expiry.parse().ok());
        is_plain.then_some((
            verdict,
            Self {
                version,
                credentials_expire,
            },
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facts_are_read_back_whatever_the_verdict_says() {
        for credentials_expire in [None, "2030-01-02T03:04:05Z".parse().ok()] {
            let facts = HubFacts {
                version: "1.2.3-rc.1".into(),
                credentials_expire,
            };
            let verdict = "pods: a Hub 9; credentials expire at noon.";
            assert_eq!(
                HubFacts::read(&facts.after(verdict)),
                Some((verdict, facts))
            );
        }
        assert_eq!(HubFacts::read("Fine. Hub <b>."), None);
    }
}
