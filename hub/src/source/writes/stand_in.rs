//! Gives a kubelet a certificate of the hub's own when the cluster cannot renew its expiring one.
//!
//! A kubelet that rotates its certificate shows none once that has expired, and could then not be
//! told from any other process on the node.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdfast_proto::names::KUBELET_SIGNER;
use holdfast_wire::accept::Representation;
use holdfast_wire::object::{self, TypeMeta};
use holdfast_wire::request::Target;
use http::{Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::write::Write;
use crate::answer::Answer;
use crate::cache::{Cache, Draft, Identity, Source, ViewKey};
use crate::local_authority::LocalAuthority;
use crate::node_credential::NodeCredential;

/// The kubelet asks twice a minute, unless it still waits for an earlier request.
const AHEAD: SignedDuration = SignedDuration::from_hours(1);
const VERSION: u64 = 1;

pub(in crate::source) struct StandIn {
    pub cache: Arc<Cache>,
    pub credential: Arc<NodeCredential>,
    pub authority: Arc<LocalAuthority>,
}

impl StandIn {
    /// Signs the node's request, and puts it where the kubelet's list and watch will find it.
    pub(super) fn answer(&self, write: &Write<'_>) -> Option<Answer> {
        let (resource, now) = (&write.target.resource, Timestamp::now());
        if write.method() != Method::POST
            || !resource.is("certificates.k8s.io/v1", "certificatesigningrequests")
            || self
                .credential
                .kubelets_certificate_expires()?
                .duration_since(now)
                > AHEAD
        {
            return None;
        }
        let mut request = write
            .json()
            .filter(|it| it["spec"]["signerName"] == KUBELET_SIGNER)?;
        let pem =
            String::from_utf8(STANDARD.decode(request["spec"]["request"].as_str()?).ok()?).ok()?;
        let key = rcgen::CertificateSigningRequestParams::from_pem(&pem)
            .ok()?
            .public_key;
        let certificate = self
            .authority
            .issue_stand_in(self.credential.node_name(), &key)
            .ok()?;
        let name = format!("holdfast-stand-in-{:016x}", fastrand::u64(..));
        request["metadata"] =
            json!({"name": name, "uid": name, "resourceVersion": VERSION.to_string()});
        request["status"] = json!({
            "certificate": STANDARD.encode(certificate),
            "conditions": [{"type": "Approved", "status": "True", "reason": "HoldfastStandIn"}],
        });
        let target = Target {
            name,
            ..write.target.clone()
        };
        let view = ViewKey {
            identity: Identity::Node,
            scope: target.scope(),
            source: Source::List,
            representation: Representation::JSON,
        };
        let mut draft = Draft::default();
        let stored = self
            .cache
            .objects
            .intern(VERSION, request.to_string().as_bytes())?;
        draft.add(object::key("", &target.name), stored);
        let type_meta = TypeMeta {
            kind: "CertificateSigningRequest".into(),
            api_version: resource.api_version.clone(),
        };
        self.cache
            .views
            .record_list(&view, type_meta, VERSION, draft, now);
        tracing::warn!(
            "the cluster cannot renew the kubelet's certificate in time; it gets one that only this hub accepts"
        );
        Some(Answer::json(now, &request).with_status(StatusCode::CREATED))
    }
}
