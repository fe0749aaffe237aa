//! What the cloud and a site tell each other of the Leases that the site decides.

use std::collections::BTreeMap;

use holdfast_core::site_log::{self, Claim, Grant, Grants, Ledger, Position, Term};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::names::SITE_CLAIM;

/// The format of each record here.
pub const FORMAT: u32 = 1;
/// It is as long as the object again, and of no use at a site.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The Leases and Namespaces that the controller has handed to the pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SiteLeases {
    /// The format of this record.
    pub version: u32,
    /// Grows with each change.
    pub serial: i64,
    /// The Namespaces, and the Leases that began in the cloud.
    pub grants: Vec<SiteGrant>,
}

/// One hand-over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SiteGrant {
    /// A Namespace's name, or a Lease's `namespace/name`.
    pub key: String,
    /// Names the hand-over.
    pub claim: String,
    /// The cloud wants it back.
    pub returning: bool,
    /// The Lease as it was handed over, in JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<String>,
}

/// The cloud's vote in the pool's log, where the voters are split in halves. Hubs write it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TieBreak {
    /// The format of this record.
    pub version: u32,
    /// Grows when the log is founded, or goes on without a quorum.
    pub generation: i64,
    /// The latest Raft term that the cloud was asked in.
    pub term: i64,
    /// The node that it has backed in that term.
    pub vote: String,
    /// The term of the last entry that it has confirmed.
    pub entry_term: i64,
    /// That entry's index.
    pub entry: i64,
}

/// A pool's Leases, as one of its hubs last reported them. The controller copies them from here.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "holdfast.dev",
    version = "v1alpha1",
    kind = "LeaseReport",
    namespaced,
    doc = "A pool's Leases, as one of its hubs last reported them. It has the pool's name.",
    validation = Rule::new("self.spec.generation > oldSelf.spec.generation || self.spec.generation == oldSelf.spec.generation && self.spec.position >= oldSelf.spec.position")
        .message("a later report is there already"),
)]
#[serde(rename_all = "camelCase")]
pub struct LeaseReportSpec {
    /// The format of this record.
    pub version: u32,
    /// That of the pool's log.
    pub generation: i64,
    /// The latest resource version at the site.
    pub position: i64,
    /// That of the `status.siteLeases` that the site goes by.
    pub serial: i64,
    /// The claims that it has taken up.
    pub taken: Vec<String>,
    /// Those of them that it has given up again.
    pub returned: Vec<String>,
    /// Its Leases.
    pub leases: Vec<ReportedLease>,
}

/// One Lease of a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReportedLease {
    /// Its `namespace/name`.
    pub key: String,
    /// The hand-over that it came by, or its UID at the site if it began there.
    pub claim: String,
    /// It may have missed renewals, and so cannot go back to the cloud yet.
    pub doubted: bool,
    /// The Lease, in JSON.
    pub object: String,
}

/// A Lease as the log holds it, without what belongs to the cloud's copy alone.
pub fn to_log(lease: Lease) -> site_log::Lease {
    let (metadata, mut spec) = (lease.metadata, lease.spec.unwrap_or_default());
    let mut annotations = metadata.annotations.unwrap_or_default();
    annotations.retain(|key, _| ![SITE_CLAIM, LAST_APPLIED].contains(&key.as_str()));
    let filled = |map: BTreeMap<String, String>| Some(map).filter(|map| !map.is_empty());
    let metadata = ObjectMeta {
        name: metadata.name,
        namespace: metadata.namespace,
        uid: metadata.uid,
        creation_timestamp: metadata.creation_timestamp,
        labels: metadata.labels.and_then(filled),
        annotations: filled(annotations),
        owner_references: metadata.owner_references,
        ..ObjectMeta::default()
    };
    let seconds = spec.lease_duration_seconds.unwrap_or_default();
    site_log::Lease {
        holder: spec.holder_identity.clone().unwrap_or_default(),
        seconds: seconds.try_into().unwrap_or_default(),
        renewed: (spec.renew_time.take()).map_or(String::new(), |time| time.0.to_string()),
        rest: json!({"metadata": metadata, "spec": spec})
            .to_string()
            .into(),
    }
}

/// The reverse of [`to_log`]. `None` if it is damaged.
pub fn from_log(lease: &site_log::Lease) -> Option<Lease> {
    let mut whole: Lease = serde_json::from_str(&lease.rest).ok()?;
    let renewed = lease.renewed.parse().ok();
    whole.spec.get_or_insert_default().renew_time =
        renewed.map(k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime);
    Some(whole)
}

impl SiteLeases {
    /// `None` if it is of another format.
    pub fn read(&self) -> Option<Grants> {
        let mut grants = Grants {
            serial: self.serial.unsigned_abs(),
            ..Grants::default()
        };
        for grant in &self.grants {
            let claim = Claim {
                id: grant.claim.clone(),
                returning: grant.returning,
            };
            let seed = grant.seed.as_deref().map(serde_json::from_str).transpose();
            let seed = seed.ok()?.map(to_log);
            if grant.key.contains('/') {
                (grants.leases).insert(grant.key.clone(), Grant { claim, seed });
            } else {
                grants.namespaces.insert(grant.key.clone(), claim);
            }
        }
        (self.version == FORMAT).then_some(grants)
    }
}

impl From<&TieBreak> for site_log::TieBreak {
    fn from(stored: &TieBreak) -> Self {
        let term = |number: i64| Term {
            generation: stored.generation.unsigned_abs(),
            number: number.unsigned_abs(),
        };
        Self {
            term: term(stored.term),
            position: Position {
                term: term(stored.entry_term),
                stored: stored.entry.unsigned_abs(),
                unstored: 0,
            },
            vote: stored.vote.as_str().into(),
        }
    }
}

impl From<&site_log::TieBreak> for TieBreak {
    fn from(wanted: &site_log::TieBreak) -> Self {
        Self {
            version: FORMAT,
            generation: wanted.term.generation.cast_signed(),
            term: wanted.term.number.cast_signed(),
            vote: wanted.vote.to_string(),
            entry_term: wanted.position.term.number.cast_signed(),
            entry: wanted.position.stored.cast_signed(),
        }
    }
}

impl LeaseReportSpec {
    /// The report of a committed entry.
    pub fn of(position: Position, ledger: &Ledger) -> Self {
        let grants = &ledger.grants;
        let of_leases = grants.leases.values().map(|grant| &grant.claim);
        let claims = grants.namespaces.values().chain(of_leases);
        let leases = ledger.records.iter().map(|(key, record)| ReportedLease {
            key: key.clone(),
            claim: record.claim.clone(),
            doubted: record.doubt.is_some(),
            object: json!(from_log(&record.lease)).to_string(),
        });
        let returned = claims.clone().filter(|claim| claim.returning);
        Self {
            version: FORMAT,
            generation: position.term.generation.cast_signed(),
            position: ledger.version.cast_signed(),
            serial: grants.serial.cast_signed(),
            taken: claims.map(|claim| claim.id.clone()).collect(),
            returned: returned.map(|claim| claim.id.clone()).collect(),
            leases: leases.collect(),
        }
    }
}
