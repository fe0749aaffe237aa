//! The kubelet's TokenRequests. The hub cannot sign, so offline it repeats the last token issued.

use std::sync::Arc;

use holdfast_wire::accept::Encoding;
use holdfast_wire::object::Object;
use holdfast_wire::protobuf::{find, integer, repeated, text};
use holdfast_wire::request::Target;
use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::server::Server;
use crate::answer::{Answer, Refusal};
use crate::body::Payload;
use crate::cache::{Credentials, Grant, TokenSpec};
use crate::message;
use crate::request::Request;
use crate::settle::Gate;

/// The life that a repeated token is said to have left. The kubelet then asks again each time it
/// syncs the pod, and so has a new token soon after the outage.
const CLAIMED_LIFE: SignedDuration = SignedDuration::from_mins(1);
const DEFAULT_SECONDS: u64 = 3600;

pub(super) fn is_request(target: &Target) -> bool {
    target.resource.is("v1", "serviceaccounts") && target.subresource == "token"
}

pub(super) struct TokenIssuer {
    server: Arc<Server>,
    credentials: Arc<Credentials>,
    gate: Gate,
}

impl TokenIssuer {
    pub(super) fn new(server: Arc<Server>, credentials: Arc<Credentials>, gate: Gate) -> Self {
        Self {
            server,
            credentials,
            gate,
        }
    }

    pub(super) async fn issue(
        &self,
        request: &Request,
        target: &Target,
        payload: Payload,
    ) -> Result<Answer, Refusal> {
        let body = message::encoding(&request.head.headers).zip(payload.bytes());
        let spec = body.and_then(|(encoding, body)| read_spec(target, encoding, body));
        let fetched = self.server.fetch(request, payload).await;
        if let Some(spec) = &spec {
            let status = fetched.as_ref().map(|fetched| fetched.reply.status());
            // A pod that the cloud has deleted runs on, and needs a token, until the link has held.
            let is_deferred = |status: StatusCode| !status.is_success() && self.gate.is_closed();
            if status
                .is_none_or(|status| message::is_passing_failure(status) || is_deferred(status))
                && let Some(grant) = self.credentials.grant(spec)
            {
                return Ok(repeat(spec, &grant));
            }
            let issued = fetched.as_ref().and_then(|fetched| fetched.success());
            if let Some((token, expires)) = issued.and_then(|(of, body)| read_status(of, body)) {
                self.credentials
                    .record_grant(spec, token, expires, Timestamp::now());
            }
        }
        Ok(fetched.ok_or(Refusal::NotCached)?.reply.into())
    }
}

fn repeat(spec: &TokenSpec, grant: &Grant) -> Answer {
    let expires = grant.expires.min(Timestamp::now() + CLAIMED_LIFE);
    let answer = json!({
        "kind": "TokenRequest",
        "apiVersion": "authentication.k8s.io/v1",
        "metadata": {"name": spec.account, "namespace": spec.namespace},
        "spec": {
            "audiences": spec.audiences,
            "expirationSeconds": if spec.seconds == 0 { DEFAULT_SECONDS } else { spec.seconds },
            "boundObjectRef": {"kind": "Pod", "apiVersion": "v1", "name": spec.pod_name, "uid": spec.pod_uid},
        },
        "status": {"token": grant.token, "expirationTimestamp": format!("{expires:.0}")},
    });
    Answer::json(grant.issued, &answer).with_status(StatusCode::CREATED)
}

fn read_spec(target: &Target, encoding: Encoding, body: &[u8]) -> Option<TokenSpec> {
    let (namespace, account) = (target.namespace.clone(), target.name.clone());
    if encoding == Encoding::Json {
        let spec = &serde_json::from_slice::<Value>(body).ok()?["spec"];
        let bound = |member: &str| Some(spec["boundObjectRef"][member].as_str()?.to_owned());
        return Some(TokenSpec {
            namespace,
            account,
            audiences: serde_json::from_value::<Option<_>>(spec["audiences"].clone())
                .ok()?
                .unwrap_or_default(),
            seconds: spec["expirationSeconds"].as_u64().unwrap_or(0),
            pod_name: bound("name")?,
            pod_uid: bound("uid")?,
        });
    }
    let spec = find(Object::open(encoding, body).ok()?.1.bytes, &[2]).ok()?;

    Some(TokenSpec {
        namespace,
        account,
        audiences: repeated(spec, 1)
            .map(|audience| String::from_utf8_lossy(audience).into_owned())
            .collect(),
        seconds: integer(spec, &[4]).ok()?,
        pod_name: text(spec, &[3, 3]).ok()?,
        pod_uid: text(spec, &[3, 4]).ok()?,
    })
}

/// A request that names no audience is for the API server's.
pub(super) fn asks_for_the_api(encoding: Encoding, body: &[u8]) -> bool {
    match (encoding, Object::open(encoding, body)) {
        (Encoding::Protobuf, Ok((_, request))) => {
            find(request.bytes, &[2]).is_ok_and(|spec| repeated(spec, 1).next().is_none())
        }
        _ => {
            serde_json::from_slice(body).is_ok_and(|it: Value| it["spec"]["audiences"][0].is_null())
        }
    }
}

pub(super) fn read_status(encoding: Encoding, body: &[u8]) -> Option<(String, Timestamp)> {
    if encoding == Encoding::Json {
        let status = &serde_json::from_slice::<Value>(body).ok()?["status"];
        return Some((
            status["token"].as_str()?.to_owned(),
            status["expirationTimestamp"].as_str()?.parse().ok()?,
        ));
    }
    let status = find(Object::open(encoding, body).ok()?.1.bytes, &[3]).ok()?;
    let expires = Timestamp::from_second(integer(status, &[2, 1]).ok()?.cast_signed()).ok()?;
    Some((text(status, &[1]).ok()?, expires))
}
