//! The hub's state at one moment. `/status`, `/metrics` and the commands all show this.

use std::path::PathBuf;
use std::sync::Arc;

use holdfast_core::pool::Outcome;
use holdfast_wire::json::items;
use jiff::Timestamp;
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::contents::{self, Known};
use crate::cache::{Cache, CacheStatus};
use crate::heartbeat::ProxyEnd;
use crate::identity::Wait;
use crate::images::Lack;
use crate::node_credential::{EXPIRY_REMEDY, NodeCredential, subject_and_expiry};
use crate::rewrite::Router;
use crate::settle::OutageStatus;
use crate::site::{Site, SiteStatus};
use crate::site_api::SiteApi;
use crate::site_log::LogStatus;
use crate::source::{FeedStatus, SharedFeeds};
use crate::uplink::{Uplink, Upstream};

/// The Node conditions that the hub reports.
const GATES: [&str; 2] = ["CSIDriversReady", "WarmIPReady"];

/// Read access to the hub's parts.
pub(crate) struct Observer {
    pub(crate) credential: Arc<NodeCredential>,
    pub(crate) upstream: Upstream,
    pub(crate) cache: Arc<Cache>,
    pub(crate) heartbeat: ProxyEnd,
    pub(crate) site: Site,
    pub(crate) router: Arc<Router>,
    pub(crate) site_api: Arc<SiteApi>,
    pub(crate) shared: Arc<SharedFeeds>,
    pub(crate) images: tokio::sync::watch::Receiver<std::collections::BTreeMap<String, Lack>>,
    pub(crate) state_dir: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) node: String,
    pub(crate) version: String,
    pub(crate) state_dir: PathBuf,
    pub(crate) uplink: Uplink,
    pub(crate) server: Option<String>,
    pub(crate) uplink_problem: Option<String>,
    /// When `uplink` last changed. An older hub does not say.
    pub(crate) uplink_since: Option<Timestamp>,
    /// The peer that requests go through. `uplink_problem` then is that of the node's own link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) relayed_by: Option<String>,
    /// The peers whose connections this hub carries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) relaying_for: Vec<String>,
    /// The watches that readers share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) shared_feeds: Vec<FeedStatus>,
    /// There until the uplink has held for the pool's `settle`.
    pub(crate) outage: Option<OutageStatus>,
    pub(crate) kubelet: Heartbeat,
    pub(crate) node_certificate: Certificate,
    /// The kubelet logs in by a token or a plugin, so `node_certificate` says nothing.
    #[serde(default)]
    pub(crate) uses_token: bool,
    pub(crate) hub_certificate: Option<Certificate>,
    /// There while the hub has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) hub_certificate_awaits: Option<Wait>,
    pub(crate) serving_certificate: Option<Certificate>,
    pub(crate) serves_pods: bool,
    pub(crate) cache: CacheStatus,
    pub(crate) pool: SiteStatus,
    /// There while the pool decides any Lease.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) site_leases: Option<LogStatus>,
    pub(crate) gates: Vec<Gate>,
    /// Null unless the pool hands out addresses.
    pub(crate) addresses: Value,
    /// The endpoints that pods are shown otherwise than the cloud has them.
    pub(crate) routing: Value,
}

/// What became of the kubelet's latest renewal of its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Heartbeat {
    /// None has come through the hub within a lease's duration.
    Silent,
    Pending,
    Stored,
    NotStored,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Certificate {
    pub(crate) expires: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) problem: Option<String>,
}

/// One of [`GATES`], as the cache has the Node.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub(crate) condition: String,
    pub(crate) open: bool,
    pub(crate) message: String,
}

impl Status {
    /// Those that the node uses, by name.
    pub(crate) fn certificates(
        &self,
    ) -> impl Iterator<Item = (&'static str, Option<&Certificate>)> {
        let all = [
            ("node", Some(&self.node_certificate)),
            ("hub", self.hub_certificate.as_ref()),
            ("serving", self.serving_certificate.as_ref()),
        ];
        all.into_iter().skip(self.uses_token.into())
    }
}

impl Observer {
    pub(crate) fn status(&self) -> Status {
        let (server, relay) = (
            self.upstream.server(),
            self.upstream.relay().borrow().clone(),
        );
        let serving_certificate = certificate(&self.site.serving_certificate.borrow());
        let last_renewal = *self.heartbeat.renewals.borrow();
        let gates = self.own_node().as_ref().map_or(Vec::new(), gates);
        let cache = self.cache.status();
        let uses_token = self.credential.kubelets_certificate_expires().is_none();
        let hub_certificate = certificate(&self.site.hub_certificate.borrow());
        Status {
            node: self.credential.node_name().to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            state_dir: self.state_dir.clone(),
            uplink: *self.upstream.state().borrow(),
            uplink_problem: (server.clone().err())
                .or(relay.as_ref().map(|_| self.upstream.problem())),
            relayed_by: relay.as_deref().map(str::to_owned),
            relaying_for: self.site.carried.peers(),
            shared_feeds: self.shared.status(),
            uplink_since: Some(self.upstream.since()),
            outage: self.site.gate.outage(),
            server: server.ok(),
            kubelet: match last_renewal.filter(|last| last.is_recent()) {
                None => Heartbeat::Silent,
                Some(last) => match last.outcome {
                    Outcome::Pending => Heartbeat::Pending,
                    Outcome::Stored => Heartbeat::Stored,
                    Outcome::NotStored => Heartbeat::NotStored,
                },
            },
            node_certificate: Certificate {
                expires: self.credential.expires(),
                problem: (self.credential.has_expired() && !uses_token)
                    .then(|| EXPIRY_REMEDY.to_owned()),
            },
            uses_token,
            hub_certificate_awaits: (hub_certificate.is_none())
                .then(|| self.site.hub_certificate_wait.borrow().clone()),
            hub_certificate,
            serves_pods: serving_certificate.is_some(),
            serving_certificate,
            cache,
            site_leases: self.site.leases.status.borrow().clone(),
            pool: self.site.status.borrow().clone(),
            gates,
            routing: serde_json::to_value(self.router.status()).unwrap_or_default(),
            addresses: serde_json::to_value(&self.site.addresses).unwrap_or_default(),
        }
    }

    pub(super) fn own_node(&self) -> Option<Value> {
        match contents::get(&self.cache, "nodes", "", self.credential.node_name()) {
            Known::Present(node) => Some(node),
            Known::Absent | Known::Unknown => None,
        }
    }
}

fn certificate(key: &Option<Arc<CertifiedKey>>) -> Option<Certificate> {
    let (_, expires) = subject_and_expiry(key.as_ref()?.cert.first()?)?;
    let problem = None;
    Some(Certificate { expires, problem })
}

fn gates(node: &Value) -> Vec<Gate> {
    let gate = |condition: &Value| {
        let name = GATES.into_iter().find(|name| condition["type"] == *name)?;
        Some(Gate {
            condition: name.to_owned(),
            open: condition["status"] == "True",
            message: condition["message"].as_str().unwrap_or_default().to_owned(),
        })
    };
    items(&node["status"]["conditions"])
        .filter_map(gate)
        .collect()
}
