//! Takes each Lease and Namespace to its pool and back. At no step may both sides write.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_core::site_log::{MAX_LEASE_BYTES, MAX_LEASES};
use holdfast_proto::names::LEASE_NAMESPACE;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;

use super::views::{Claim, LeaseView, Marks, ReportView, Stage};
use super::writes;
use crate::events::Remark;
use crate::reconcile::Request;
use crate::view::pool::PoolView;

/// Admission goes by each API server's own cache of Namespaces.
const CLOSING_TAKES: Duration = Duration::from_secs(2);
const REASON: &str = "NotDecidedAtSite";

#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub pools: &'a BTreeMap<String, PoolView>,
    pub namespaces: &'a BTreeMap<String, Marks>,
    pub leases: &'a BTreeMap<String, LeaseView>,
    pub reports: &'a BTreeMap<String, ReportView>,
    /// The controller's own.
    pub home: &'a str,
}

pub struct HandOver<'a> {
    cluster: Cluster<'a>,
    /// How many Leases each pool has, or is about to.
    counts: BTreeMap<&'a str, usize>,
    pub requests: Vec<Request>,
    pub warnings: Vec<Remark>,
}

impl<'a> Cluster<'a> {
    pub fn report(self, pool: &str) -> Option<&'a ReportView> {
        self.reports.get(&format!("{LEASE_NAMESPACE}/{pool}"))
    }

    fn leases_in(self, namespace: &str) -> impl Iterator<Item = &'a LeaseView> + use<'a> {
        let keys = format!("{namespace}/")..format!("{namespace}0");
        self.leases.range(keys).map(|(_, lease)| lease)
    }

    fn namespace_of(self, key: &str) -> Option<&'a Marks> {
        self.namespaces.get(key.split_once('/')?.0)
    }

    fn has_returned(self, claim: &Claim) -> bool {
        (self.report(&claim.pool)).is_some_and(|report| report.returned.contains(&claim.id))
    }
}

impl<'a> HandOver<'a> {
    pub fn plan(cluster: Cluster<'a>) -> Self {
        let mut plan = Self {
            cluster,
            counts: BTreeMap::new(),
            requests: Vec::new(),
            warnings: Vec::new(),
        };
        for claim in cluster.leases.values().flat_map(|it| &it.marks.claim) {
            *plan.counts.entry(&claim.pool).or_default() += 1;
        }
        for (name, marks) in cluster.namespaces {
            let request = plan.for_namespace(name, marks);
            plan.requests.extend(request);
        }
        for (key, lease) in cluster.leases {
            let request = plan.for_lease(key, lease);
            plan.requests.extend(request);
        }
        plan
    }

    /// The pool that the label names, or why that cannot have these Leases.
    fn asked_for(
        &self,
        namespace: &str,
        marks: &'a Marks,
        leases: impl Iterator<Item = &'a LeaseView>,
    ) -> Result<Option<&'a str>, String> {
        let Some(pool) = marks.label.as_deref().filter(|_| !marks.is_deleted) else {
            return Ok(None);
        };
        let is_new = |it: &&LeaseView| it.marks.claim.as_ref().is_none_or(|it| it.pool != pool);
        let is_granted =
            (marks.claim.as_ref()).is_some_and(|it| it.pool == pool && it.stage != Stage::Closing);
        let new = Vec::from_iter(leases.filter(is_new).filter(|_| !is_granted));
        if [LEASE_NAMESPACE, self.cluster.home].contains(&namespace) {
            Err(format!("the Leases of {namespace} are the cloud's own"))
        } else if !self.cluster.pools.contains_key(pool) {
            Err(format!("there is no NodePool {pool:?}"))
        } else if new.iter().any(|lease| lease.is_too_long()) {
            Err(format!(
                "a site Lease may have {MAX_LEASE_BYTES} bytes at most"
            ))
        } else if !new.is_empty() && new.len() + self.counts.get(pool).unwrap_or(&0) > MAX_LEASES {
            Err(format!("a pool decides {MAX_LEASES} Leases at most"))
        } else {
            Ok(Some(pool))
        }
    }

    fn for_namespace(&mut self, name: &str, marks: &'a Marks) -> Option<Request> {
        let cluster = self.cluster;
        let asked = match name {
            "kube-system" => Err("the control plane's Leases are here; label single Leases".into()),
            _ => self.asked_for(name, marks, cluster.leases_in(name)),
        };
        let warn = |why| {
            self.warnings
                .push(Remark::warning::<Namespace>(name, &marks.uid, REASON, why))
        };
        let asked = asked.map_err(warn).ok().flatten();
        let Some(claim) = &marks.claim else {
            let claim = Claim::new(asked?, Stage::Closing);
            return Some(writes::mark_namespace(name, marks, Some(&claim)));
        };
        let mut claims = cluster
            .leases_in(name)
            .map(|lease| lease.marks.claim.as_ref());
        let is_ours = |it: &Claim| it.pool == claim.pool && it.stage == Stage::Granted;
        let copies = self.missing_copies(name, marks, claim);
        let has_all_copies = copies.is_empty();
        self.requests.extend(copies);
        let next = match (claim.stage, asked == Some(&claim.pool)) {
            _ if !cluster.pools.contains_key(&claim.pool) => None,
            (Stage::Closing, false) => None,
            (Stage::Closing, true)
                if marks.seen.elapsed() >= CLOSING_TAKES
                    && claims.all(|it| it.is_some_and(is_ours)) =>
            {
                Some(claim.at(Stage::Granted))
            }
            (Stage::Granted, false) => Some(claim.at(Stage::Returning)),
            (Stage::Returning, _)
                if cluster.has_returned(claim)
                    && has_all_copies
                    && claims.all(|it| it.is_none()) =>
            {
                None
            }
            _ => return None,
        };
        Some(writes::mark_namespace(name, marks, next.as_ref()))
    }

    /// Of the Leases that began at the site.
    fn missing_copies(&self, namespace: &str, marks: &Marks, claim: &Claim) -> Vec<Request> {
        let is_open = claim.stage != Stage::Closing && !marks.is_deleted;
        let report = self.cluster.report(&claim.pool);
        let Some(report) = report.filter(|it| is_open && it.taken.contains(&claim.id)) else {
            return Vec::new();
        };
        let reported = report
            .leases
            .range(format!("{namespace}/")..format!("{namespace}0"));
        let missing = reported.filter(|(key, it)| {
            !self.cluster.leases.contains_key(*key) && !report.taken.contains(&it.claim)
        });
        Vec::from_iter(missing.filter_map(|(key, reported)| {
            let mut own = Claim::new(&claim.pool, Stage::Granted);
            (own.id, own.first_reported) = (reported.claim.clone(), Some(report.edition));
            writes::create(key, &reported.content, &own)
        }))
    }

    fn for_lease(&mut self, key: &str, lease: &'a LeaseView) -> Option<Request> {
        let (cluster, marks) = (self.cluster, &lease.marks);
        let asked = match cluster.namespace_of(key).and_then(|it| it.claim.as_ref()) {
            Some(around) if around.stage == Stage::Returning || marks.is_deleted => None,
            Some(around) => Some(around.pool.as_str()).filter(|it| cluster.pools.contains_key(*it)),
            None => {
                let asked = self.asked_for(key.split_once('/')?.0, marks, [lease].into_iter());
                let warn = |why| {
                    self.warnings
                        .push(Remark::warning::<Lease>(key, &marks.uid, REASON, why))
                };
                asked.map_err(warn).ok().flatten()
            }
        };
        let Some(claim) = &marks.claim else {
            *self.counts.entry(asked?).or_default() += 1;
            let claim = Claim::new(asked?, Stage::Granted);
            return Some(writes::mark_lease(key, lease, Some(&claim), None));
        };
        if !cluster.pools.contains_key(&claim.pool) {
            return Some(writes::mark_lease(key, lease, None, None));
        }
        let report = cluster.report(&claim.pool);
        let reported = report.and_then(|report| report.leases.get(key));
        let reported = reported.filter(|it| it.claim == claim.id);
        let change = reported.and_then(|it| writes::difference(lease, &it.content));
        let would_be_reported = |report: &ReportView| match claim.first_reported {
            Some(first) => report.edition > first,
            None => report.taken.contains(&claim.id),
        };
        let is_deleted_at_site = reported.is_none() && report.is_some_and(would_be_reported);
        if claim.stage != Stage::Returning && (asked != Some(&claim.pool) || is_deleted_at_site) {
            return Some(writes::mark_lease(
                key,
                lease,
                Some(&claim.at(Stage::Returning)),
                None,
            ));
        }
        match reported {
            _ if !cluster.has_returned(claim) => Some(writes::copy(key, lease, change?)),
            Some(reported) if reported.is_doubted => None,
            None if !marks.is_deleted => Some(writes::delete(key, lease)),
            _ => Some(writes::mark_lease(key, lease, None, change)),
        }
    }
}
