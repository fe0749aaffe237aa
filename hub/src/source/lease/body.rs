//! Reads and rewrites a Lease, leaving alone all that it does not know.

use holdfast_proto::names::{
    ALIVE_PEERS, DELEGATED_BY, DELEGATED_RENEW_TIME, HEARS, NO_WITNESS, UNSTARTED_PODS,
};
use holdfast_wire::accept::Encoding;
use holdfast_wire::object::{ANNOTATIONS_FIELD, Object};
use holdfast_wire::protobuf::{self, find, integer, replaced};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::heartbeat::Testimony;

const OWN_ANNOTATIONS: &str = "holdfast.dev/";
const METADATA: u64 = 1;
/// The API server keeps its own if a write has none, and they are half of a renewal's bytes.
const MANAGED_FIELDS: u64 = 17;
const SPEC: u64 = 2;
const DURATION: u64 = 2;
const RENEW_TIME: u64 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::source) struct LeaseFacts {
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) seconds: Option<u64>,
    pub(super) renewed: Option<Timestamp>,
}

pub(super) fn read(encoding: Encoding, body: &[u8]) -> Option<LeaseFacts> {
    let (_, lease) = Object::open(encoding, body).ok()?;
    let meta = lease.meta().ok()?;
    let (seconds, renewed) = match encoding {
        Encoding::Json => {
            let spec = &serde_json::from_slice::<Value>(body).ok()?["spec"];
            (
                spec["leaseDurationSeconds"].as_u64(),
                spec["renewTime"]
                    .as_str()
                    .and_then(|time| time.parse().ok()),
            )
        }
        Encoding::Protobuf => {
            let time = find(lease.bytes, &[SPEC, RENEW_TIME]).ok()?;
            let (second, nanos) = (integer(time, &[1]).ok()?, integer(time, &[2]).ok()?);
            let renewed = Timestamp::new(second.cast_signed(), nanos.try_into().ok()?)
                .ok()
                .filter(|_| !time.is_empty());
            (integer(lease.bytes, &[SPEC, DURATION]).ok(), renewed)
        }
    };
    let seconds = seconds.filter(|seconds| (1..=i32::MAX as u64).contains(seconds));
    Some(LeaseFacts {
        name: meta.name,
        uid: meta.uid,
        seconds,
        renewed,
    })
}

/// The lease with `testimony` as its only `holdfast.dev/` annotations, and renewed later than
/// `last_stored`: the stock controller ignores a renewal from a clock that has gone back.
pub(super) fn rewrite(
    encoding: Encoding,
    body: &[u8],
    testimony: &Testimony,
    last_stored: Option<Timestamp>,
) -> Option<Vec<u8>> {
    let own_time = read(encoding, body)?.renewed;
    let raised = last_stored.filter(|last| own_time.is_some_and(|own| own <= *last));
    let raised = raised.and_then(|last| last.checked_add(SignedDuration::from_micros(1)).ok());
    let testimony = &dated(testimony, raised.or(own_time));
    match encoding {
        Encoding::Json => rewrite_json(body, testimony, raised),
        Encoding::Protobuf => rewrite_protobuf(body, testimony, raised).ok(),
    }
}

/// A merge patch with the effect of [`rewrite`]. It leaves room above `last_stored` for what
/// delegates write while it is on its way.
pub(super) fn patch(
    renewal: &LeaseFacts,
    testimony: &Testimony,
    last_stored: Option<Timestamp>,
) -> Value {
    let raised = last_stored.and_then(|last| last.checked_add(SignedDuration::from_millis(1)).ok());
    let renewed = renewal.renewed.max(raised).unwrap_or_else(Timestamp::now);
    let mut patch = json!({"spec": {"renewTime": micro_time(renewed)}});
    if let Some(seconds) = renewal.seconds {
        patch["spec"]["leaseDurationSeconds"] = seconds.into();
    }
    let testimony = dated(testimony, Some(renewed));
    let outdated = [
        DELEGATED_BY,
        DELEGATED_RENEW_TIME,
        UNSTARTED_PODS,
        NO_WITNESS,
        ALIVE_PEERS,
        HEARS,
    ];
    for key in outdated.iter().chain(testimony.keys()) {
        patch["metadata"]["annotations"][key] = json!(testimony.get(key));
    }
    patch
}

/// A kubelet that has lost its hub carries the last annotations along, and the time gives that away.
fn dated(testimony: &Testimony, renewed: Option<Timestamp>) -> Testimony {
    let mut testimony = testimony.clone();
    if let Some((hears, time)) = testimony.get_mut(HEARS).zip(renewed) {
        *hears = format!("{hears} {}", micro_time(time));
    }
    testimony
}

pub(super) fn micro_time(time: Timestamp) -> String {
    format!("{time:.6}")
}

fn rewrite_json(body: &[u8], testimony: &Testimony, renewed: Option<Timestamp>) -> Option<Vec<u8>> {
    let mut lease: Value = serde_json::from_slice(body).ok()?;
    let meta = lease.get_mut("metadata")?.as_object_mut()?;
    meta.remove("managedFields");
    let mut annotations = match meta.remove("annotations") {
        Some(Value::Object(annotations)) => annotations,
        _ => serde_json::Map::new(),
    };
    annotations.retain(|key, _| !key.starts_with(OWN_ANNOTATIONS));
    annotations.extend(
        testimony
            .iter()
            .map(|(key, value)| ((*key).to_owned(), json!(value))),
    );
    meta.insert("annotations".into(), annotations.into());
    if let Some(renewed) = renewed {
        *lease.pointer_mut("/spec/renewTime")? = micro_time(renewed).into();
    }
    serde_json::to_vec(&lease).ok()
}

fn rewrite_protobuf(
    body: &[u8],
    testimony: &Testimony,
    renewed: Option<Timestamp>,
) -> Result<Vec<u8>, holdfast_wire::Error> {
    let (type_meta, lease) = Object::open(Encoding::Protobuf, body)?;
    let mut meta = protobuf::without(find(lease.bytes, &[METADATA])?, |field| {
        let is_own = |key: &[u8]| key.starts_with(OWN_ANNOTATIONS.as_bytes());
        field.number == MANAGED_FIELDS
            || (field.number == ANNOTATIONS_FIELD && find(field.value, &[1]).is_ok_and(is_own))
    })?;
    for (key, value) in testimony {
        protobuf::put_entry(&mut meta, ANNOTATIONS_FIELD, key, value);
    }
    let mut bytes = replaced(lease.bytes, METADATA, &meta)?;
    if let Some(renewed) = renewed {
        let mut time = Vec::new();
        protobuf::put_integer(&mut time, 1, renewed.as_second().cast_unsigned());
        protobuf::put_integer(
            &mut time,
            2,
            renewed.subsec_nanosecond().unsigned_abs().into(),
        );
        bytes = replaced(
            &bytes,
            SPEC,
            &replaced(find(&bytes, &[SPEC])?, RENEW_TIME, &time)?,
        )?;
    }
    Ok(Object {
        bytes: &bytes,
        ..lease
    }
    .enveloped(&type_meta))
}
