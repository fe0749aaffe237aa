//! Leases, Namespaces and reports, and the record of a hand-over.

use std::collections::BTreeMap;
use std::time::Instant;

use holdfast_core::site_log::{self, MAX_LEASE_BYTES};
use holdfast_proto::names::{SITE_CLAIM, SITE_LABEL};
use holdfast_proto::site_leases::{FORMAT, LeaseReport, from_log, to_log};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::view::{annotation, is_name, version};

/// While it is on an object, admission policy refuses other writers of the Leases.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    version: u32,
    pub pool: String,
    pub id: String,
    pub stage: Stage,
    /// Of a Lease that began at the site: the report that it was first in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_reported: Option<Edition>,
}

/// A claim never goes back to an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// Of a Namespace: the cloud takes no new Leases, and the site none yet.
    Closing,
    Granted,
    Returning,
}

/// A report's generation and position.
pub type Edition = (i64, i64);

/// What is asked for an object, and what has been done.
pub struct Marks {
    pub uid: String,
    pub version: String,
    pub label: Option<String>,
    pub claim: Option<Claim>,
    pub is_deleted: bool,
    /// When this version was first seen.
    pub seen: Instant,
}

pub struct LeaseView {
    pub marks: Marks,
    pub finalizers: Vec<String>,
    pub content: site_log::Lease,
}

pub struct ReportView {
    pub edition: Edition,
    pub serial: i64,
    pub taken: Vec<String>,
    pub returned: Vec<String>,
    pub leases: BTreeMap<String, Reported>,
}

pub struct Reported {
    pub claim: String,
    pub is_doubted: bool,
    pub content: site_log::Lease,
}

impl Claim {
    pub fn new(pool: &str, stage: Stage) -> Self {
        Self {
            version: FORMAT,
            pool: pool.to_owned(),
            id: format!("{:016x}", fastrand::u64(..)),
            stage,
            first_reported: None,
        }
    }

    pub fn at(&self, stage: Stage) -> Self {
        Self {
            stage,
            ..self.clone()
        }
    }
}

impl Marks {
    /// `None` if its claim is of another format, and so is not this release's to touch.
    fn of(metadata: &ObjectMeta) -> Option<Self> {
        let claim = annotation(metadata, SITE_CLAIM).map(serde_json::from_str::<Claim>);
        let claim = claim.transpose().ok()?;
        claim
            .as_ref()
            .is_none_or(|it| it.version == FORMAT)
            .then(|| Self {
                uid: metadata.uid.clone().unwrap_or_default(),
                version: version(metadata),
                label: (metadata.labels.as_ref())
                    .and_then(|labels| labels.get(SITE_LABEL).cloned()),
                claim,
                is_deleted: metadata.deletion_timestamp.is_some(),
                seen: Instant::now(),
            })
    }
}

impl LeaseView {
    pub fn is_too_long(&self) -> bool {
        self.content.rest.len() > MAX_LEASE_BYTES
    }

    pub fn seed(&self) -> Option<String> {
        serde_json::to_string(&from_log(&self.content)?).ok()
    }
}

pub fn namespace(namespace: Namespace) -> Option<Marks> {
    Marks::of(&namespace.metadata).filter(|it| it.label.is_some() || it.claim.is_some())
}

pub fn lease(lease: Lease) -> Option<LeaseView> {
    Some(LeaseView {
        marks: Marks::of(&lease.metadata)?,
        finalizers: lease.metadata.finalizers.clone().unwrap_or_default(),
        content: to_log(lease),
    })
}

/// A hub wrote it, so its names are checked before they go into a path.
pub fn report(report: LeaseReport) -> Option<ReportView> {
    let spec = Some(report.spec).filter(|spec| spec.version == FORMAT)?;
    let leases = spec.leases.into_iter().take(2 * site_log::MAX_LEASES);
    let leases = leases.filter_map(|lease| {
        (lease.key.split_once('/'))
            .filter(|(namespace, name)| is_name(namespace) && is_name(name))?;
        let reported = Reported {
            claim: lease.claim,
            is_doubted: lease.doubted,
            content: to_log(serde_json::from_str(&lease.object).ok()?),
        };
        Some((lease.key, reported))
    });
    Some(ReportView {
        edition: (spec.generation, spec.position),
        serial: spec.serial,
        taken: spec.taken,
        returned: spec.returned,
        leases: leases.collect(),
    })
}
