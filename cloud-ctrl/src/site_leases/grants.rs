//! Tells each pool what it has been handed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use holdfast_proto::names::LEASE_NAMESPACE;
use holdfast_proto::site_leases::{FORMAT, LeaseReportSpec, SiteGrant, SiteLeases};
use jiff::Timestamp;
use serde_json::json;

use super::hand_over::Cluster;
use super::views::{Claim, Stage};
use crate::reconcile::{Request, Verb, status_patch};
use crate::view::pool::PoolView;

/// A claim that vanishes without having been returned was removed by hand, or a watch lags.
const MISSING_FOR: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Publisher {
    /// By the claim's id.
    missing_since: BTreeMap<String, Instant>,
}

impl Publisher {
    pub fn plan(&mut self, cluster: Cluster<'_>) -> Vec<Request> {
        let mut claimed = BTreeMap::<&str, BTreeMap<&str, &Claim>>::new();
        let of_leases = cluster
            .leases
            .iter()
            .map(|(key, lease)| (key, &lease.marks));
        for (key, marks) in cluster.namespaces.iter().chain(of_leases) {
            let is_told = |claim: &&Claim| match claim.stage {
                Stage::Closing => false,
                Stage::Granted => claim.first_reported.is_none(),
                Stage::Returning => true,
            };
            if let Some(claim) = marks.claim.as_ref().filter(is_told) {
                claimed.entry(&claim.pool).or_default().insert(key, claim);
            }
        }
        let (mut requests, before) = (Vec::new(), std::mem::take(&mut self.missing_since));
        for (name, pool) in cluster.pools {
            let published = pool.status.as_ref().and_then(|it| it.site_leases.as_ref());
            let claims = claimed.remove(name.as_str()).unwrap_or_default();
            if published.map_or(claims.is_empty(), |it| it.version != FORMAT) {
                continue;
            }
            let old = published.map_or(&[][..], |it| &it.grants);
            let mut grants = Vec::from_iter(claims.iter().map(|(key, claim)| {
                let old = old.iter().find(|it| it.key == *key && it.claim == claim.id);
                let seed = || {
                    cluster
                        .leases
                        .get(*key)
                        .filter(|_| claim.first_reported.is_none())?
                        .seed()
                };
                SiteGrant {
                    key: (*key).to_owned(),
                    claim: claim.id.clone(),
                    returning: claim.stage == Stage::Returning
                        || old.is_some_and(|it| it.returning),
                    seed: old.map_or_else(seed, |old| old.seed.clone()),
                }
            }));
            for grant in old
                .iter()
                .filter(|it| !it.returning && !claims.contains_key(&*it.key))
            {
                let since = before
                    .get(&grant.claim)
                    .copied()
                    .unwrap_or_else(Instant::now);
                self.missing_since.insert(grant.claim.clone(), since);
                grants.extend((since.elapsed() < MISSING_FOR).then(|| grant.clone()));
            }
            grants.sort_by(|a, b| a.key.cmp(&b.key));
            let (serial, report) = (published.map_or(0, |it| it.serial), cluster.report(name));
            // After a restore of etcd the site is ahead, and takes nothing older than it has.
            let reported = report.map_or(0, |report| report.serial);
            if report.is_none() && !grants.is_empty() {
                requests.push(empty_report(name, pool));
            }
            if grants != old || reported > serial {
                let patch = json!({"siteLeases": record(serial.max(reported), grants)});
                requests.push(status_patch(name, pool, patch));
            }
        }
        requests
    }
}

/// The time keeps serials growing when a pool is deleted and made again.
pub fn record(last_serial: i64, grants: Vec<SiteGrant>) -> SiteLeases {
    SiteLeases {
        version: FORMAT,
        serial: (last_serial.saturating_add(1)).max(Timestamp::now().as_millisecond()),
        grants,
    }
}

fn empty_report(name: &str, pool: &PoolView) -> Request {
    let api_version = "holdfast.dev/v1alpha1";
    let owner =
        json!({"apiVersion": api_version, "kind": "NodePool", "name": name, "uid": pool.uid});
    let spec = LeaseReportSpec {
        version: FORMAT,
        ..LeaseReportSpec::default()
    };
    let metadata = json!({"name": name, "ownerReferences": [owner]});
    let report = json!({"apiVersion": api_version, "kind": "LeaseReport", "metadata": metadata, "spec": spec});
    let path = format!("/apis/{api_version}/namespaces/{LEASE_NAMESPACE}/leasereports/{name}");
    Request::new(Verb::Create, path, "", report)
}
