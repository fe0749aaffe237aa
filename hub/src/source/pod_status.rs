//! Tells the site of the kubelet's patches to its pods' status as they pass.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::routing::PodStatus;
use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::object::Object;
use holdfast_wire::protobuf::{find, repeated, text};
use holdfast_wire::request::Target;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::answer::{Answer, Refusal};
use crate::body::Payload;
use crate::cache::{Identity, Lookup, Views};
use crate::pod_reports::PodPatch;
use crate::request::Request;

const STATUS: u64 = 3;
const CONDITIONS: u64 = 2;
const POD_IPS: u64 = 12;

/// A patch that the cloud has not answered by now is passed on without waiting for it.
const REPORT_AFTER: Duration = Duration::from_secs(1);

pub(super) struct PodReporter {
    views: Arc<Views>,
    pool: mpsc::Sender<PodPatch>,
}

pub(super) fn is_patch(request: &Request, target: &Target) -> bool {
    target.resource.is("v1", "pods")
        && target.subresource == "status"
        && request.head.method == http::Method::PATCH
}

impl PodReporter {
    pub(super) fn new(views: Arc<Views>, pool: mpsc::Sender<PodPatch>) -> Self {
        Self { views, pool }
    }

    /// The pod's UID and its status after the patch. What that leaves out is from the cached pod: a
    /// peer that was cut off earlier may hold an older state than the one that it is relative to.
    pub(super) fn read(&self, target: &Target, payload: &Payload) -> Option<(String, PodStatus)> {
        let (uid, patch) = parse(payload.bytes()?)?;
        let Lookup::Found {
            encoding, object, ..
        } = self
            .views
            .get(Identity::Node, target, &Representation::EITHER)
        else {
            return Some((uid, patch));
        };
        let cached = object.open().and_then(|bytes| {
            read(Object {
                encoding,
                bytes: &bytes,
            })
        });
        let (_, base) = cached.filter(|(of, _)| *of == uid).unwrap_or_default();
        Some((uid, patch.over(&base)))
    }

    /// Waits for the patch's answer, and tells the pool of the patch and whether it was stored.
    pub(super) async fn report(
        &self,
        (uid, status): (String, PodStatus),
        answer: impl Future<Output = Result<Answer, Refusal>>,
    ) -> Result<Answer, Refusal> {
        let tell = async |stored: bool| {
            let (uid, status) = (uid.clone(), status.clone());
            self.pool
                .send(PodPatch {
                    uid,
                    status,
                    stored,
                })
                .await
                .ok();
        };
        let mut answer = std::pin::pin!(answer);
        let answer = match tokio::time::timeout(REPORT_AFTER, &mut answer).await {
            Ok(answer) => answer,
            Err(_) => {
                tell(false).await;
                answer.await
            }
        };
        let code = answer
            .as_ref()
            .ok()
            .map(|answer| answer.head.status.as_u16());
        match code {
            Some(200..300) => tell(true).await,
            Some(401 | 429 | 500..) | None => tell(false).await,
            // The cloud has heard it and said no: the pod is gone, or is not this node's.
            Some(_) => {}
        }
        answer
    }
}

/// The pod's UID, and what a strategic merge patch sets. It names only what differs from the pod
/// as the kubelet has just read it.
fn parse(patch: &[u8]) -> Option<(String, PodStatus)> {
    let patch: Value = serde_json::from_slice(patch).ok()?;
    let status = patch.get("status")?;
    let list = |key: &str| status.get(key).and_then(Value::as_array);
    let address = |value: &Value| value.as_str()?.parse::<IpAddr>().ok();
    let ready = list("conditions")
        .into_iter()
        .flatten()
        .find(|condition| condition["type"] == "Ready");
    // The order names every address, the list only those that come or go.
    let all = list("$setElementOrder/podIPs")
        .or(list("podIPs"))
        .into_iter()
        .flatten();
    let mut addresses: Vec<IpAddr> = all
        .filter(|entry| entry.get("$patch").is_none())
        .filter_map(|entry| address(&entry["ip"]))
        .take(2)
        .collect();
    if addresses.is_empty() {
        addresses.extend(address(&status["podIP"]));
    }
    let status = PodStatus {
        ready: ready.and_then(|condition| Some(condition["status"].as_str()? == "True")),
        addresses: Some(addresses).filter(|addresses| !addresses.is_empty()),
    };
    Some((patch["metadata"]["uid"].as_str()?.to_owned(), status))
}

/// What a whole pod says.
fn read(pod: Object<'_>) -> Option<(String, PodStatus)> {
    if pod.encoding == Encoding::Json {
        return parse(pod.bytes);
    }
    let status = find(pod.bytes, &[STATUS]).ok()?;
    let is_ready = |condition: &&[u8]| find(condition, &[1]) == Ok(b"Ready");
    let ready = repeated(status, CONDITIONS).find(is_ready);
    let addresses =
        repeated(status, POD_IPS).filter_map(|entry| text(entry, &[1]).ok()?.parse().ok());
    let status = PodStatus {
        ready: ready.map(|condition| find(condition, &[2]) == Ok(b"True")),
        addresses: Some(Vec::from_iter(addresses)).filter(|addresses| !addresses.is_empty()),
    };
    Some((pod.meta().ok()?.uid, status))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_kubelets_patch_says() {
        let said = |status: Value| {
            parse(
                json!({"metadata": {"uid": "u"}, "status": status})
                    .to_string()
                    .as_bytes(),
            )
            .unwrap()
            .1
        };
        let conditions = json!([{"type": "ContainersReady", "status": "True"}, {"type": "Ready", "status": "False"}]);
        assert_eq!(said(json!({"conditions": conditions})).ready, Some(false));
        let only_a_time = json!([{"type": "Ready", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
        assert_eq!(
            said(json!({"conditions": only_a_time, "podIP": null, "podIPs": null})),
            PodStatus::default()
        );
        let moved = json!({
            "$setElementOrder/podIPs": [{"ip": "10.0.0.9"}, {"ip": "fd00::1"}],
            "podIPs": [{"ip": "10.0.0.9"}, {"$patch": "delete", "ip": "10.0.0.2"}],
        });
        assert_eq!(
            said(moved).addresses.unwrap(),
            ["10.0.0.9", "fd00::1"].map(|ip| ip.parse::<std::net::IpAddr>().unwrap())
        );
        for odd in [
            "[]",
            "7",
            r#"{"status":7}"#,
            r#"{"metadata":[],"status":{"conditions":[1]}}"#,
        ] {
            assert_eq!(parse(odd.as_bytes()), None);
        }
    }

    #[test]
    fn what_a_protobuf_pod_says() {
        use holdfast_wire::protobuf::{put, put_entry};
        let (mut metadata, mut address, mut status, mut pod) = Default::default();
        put(&mut metadata, 5, b"u");
        put(&mut address, 1, b"10.0.0.9");
        put_entry(&mut status, 2, "Initialized", "False");
        put_entry(&mut status, 2, "Ready", "True");
        put(&mut status, 12, &address);
        put(&mut pod, 1, &metadata);
        put(&mut pod, 3, &status);
        let expected = PodStatus {
            ready: Some(true),
            addresses: Some(vec![[10, 0, 0, 9].into()]),
        };
        let read = read(Object {
            encoding: Encoding::Protobuf,
            bytes: &pod,
        });
        assert_eq!(read, Some(("u".into(), expected)));
    }
}
