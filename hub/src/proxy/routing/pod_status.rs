//! Reads the kubelet's patches to its pods' status as they pass.

use std::net::IpAddr;
use std::time::Duration;

use holdfast_core::routing::PodStatus;
use holdfast_wire::accept::{Encoding, Form, Representation};
use holdfast_wire::object::Object;
use holdfast_wire::protobuf::{find, text};
use holdfast_wire::request::Target;
use serde_json::Value;
use tokio::sync::mpsc;

use super::slice::repeated;
use crate::cache::{Cache, Identity, Lookup};
use crate::pod_reports::PodPatch;
use crate::proxy::reply::{Refusal, Reply};

const STATUS: u64 = 3;
const CONDITIONS: u64 = 2;
const POD_IPS: u64 = 12;

/// A patch that the cloud has not answered by now is passed on without waiting for it.
const PATIENCE: Duration = Duration::from_secs(1);

/// The pod's UID, and what a strategic merge patch sets. It names only what differs from the pod
/// as the kubelet has just read it.
pub(super) fn parse(patch: &[u8]) -> Option<(String, PodStatus)> {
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

/// Fills in what a patch leaves out from the cached pod. A peer that was cut off earlier may hold
/// an older state than the one that the patch is relative to.
pub(super) fn complete(
    cache: &Cache,
    target: &Target,
    (uid, patch): (String, PodStatus),
) -> (String, PodStatus) {
    let accepted = [Encoding::Protobuf, Encoding::Json].map(|encoding| Representation {
        encoding,
        form: Form::Whole,
    });
    let found = cache.views.get(Identity::Node, target, &accepted);
    let Lookup::Found {
        encoding, object, ..
    } = found
    else {
        return (uid, patch);
    };
    let cached = object.open().and_then(|bytes| {
        read(Object {
            encoding,
            bytes: &bytes,
        })
    });
    let base = cached
        .filter(|(cached_uid, _)| *cached_uid == uid)
        .unwrap_or_default()
        .1;
    (uid, patch.over(&base))
}

/// What a whole pod says.
pub(super) fn read(pod: Object<'_>) -> Option<(String, PodStatus)> {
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

/// Waits for the patch's answer, and tells the pool of the patch and its fate.
pub(super) async fn report(
    pool: &mpsc::Sender<PodPatch>,
    patch: Option<(String, PodStatus)>,
    answer: impl Future<Output = Result<Reply, Refusal>>,
) -> Result<Reply, Refusal> {
    let Some((uid, status)) = patch else {
        return answer.await;
    };
    let tell = async |stored: bool| {
        let patch = PodPatch {
            uid: uid.clone(),
            status: status.clone(),
            stored,
        };
        pool.send(patch).await.ok();
    };
    let mut answer = std::pin::pin!(answer);
    let answer = match tokio::time::timeout(PATIENCE, &mut answer).await {
        Ok(answer) => answer,
        Err(_) => {
            tell(false).await;
            answer.await
        }
    };
    match answer.as_ref().map(|reply| reply.status().as_u16()) {
        Ok(200..300) => tell(true).await,
        Ok(401 | 429 | 500..) | Err(_) => tell(false).await,
        // The cloud has heard it and said no: the pod is gone, or is not this node's.
        Ok(_) => {}
    }
    answer
}
