//! What a write makes of a Lease, and whether the API server would take that.

use holdfast_core::site_log::{self, MAX_LEASE_BYTES, Record};
use holdfast_proto::names::SITE_FINALIZER;
use holdfast_proto::site_leases::{from_log, to_log};
use holdfast_wire::request::Target;
use http::{Method, StatusCode};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use crate::answer::{Refusal, site_leases};
use crate::source::writes::{APPLY_PATCH, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Write};

pub(super) fn conflict(target: &Target) -> Refusal {
    let words = format!(
        "the Lease {:?} has been modified; please apply your changes to the latest version and try again",
        target.name
    );
    Refusal::stated(StatusCode::CONFLICT, words)
}

/// Whether the write makes a Lease where there is none.
pub(super) fn may_create(write: &Write<'_>) -> bool {
    [Method::POST, Method::PUT].contains(write.method()) || write.media_type() == APPLY_PATCH
}

/// Fails unless the preconditions of a deletion hold.
pub(super) fn check_deletion(write: &Write<'_>, old: &Record) -> Result<(), Refusal> {
    let (options, lease) = (write.json(), site_leases::object(old, old.version));
    let options = options
        .filter(|_| !write.body.is_empty())
        .unwrap_or_default();
    if options["dryRun"]
        .as_array()
        .is_some_and(|it| !it.is_empty())
    {
        return Err(Refusal::BadRequest("a site Lease has no dry run"));
    }
    let holds = |field: &str| {
        let wanted = &options["preconditions"][field];
        wanted.is_null() || *wanted == lease["metadata"][field]
    };
    let all_hold = holds("uid") && holds("resourceVersion");
    all_hold.then_some(()).ok_or(conflict(&write.target))
}

/// The Lease to store in the place of `old`, with its UID.
pub(super) fn outcome(
    write: &Write<'_>,
    old: Option<&Record>,
) -> Result<(String, site_log::Lease), Refusal> {
    let object = match *write.method() {
        Method::PATCH => patched(write, old)?,
        _ => (write.json()).ok_or(Refusal::BadRequest(
            "the body is no Lease that this hub knows",
        ))?,
    };
    let mut lease: Lease = serde_json::from_value(object).map_err(|cause| {
        Refusal::stated(StatusCode::BAD_REQUEST, format!("not a Lease: {cause}"))
    })?;
    let (metadata, target) = (&mut lease.metadata, &write.target);
    for (given, meant) in [
        (&mut metadata.name, &target.name),
        (&mut metadata.namespace, &target.namespace),
    ] {
        if given
            .replace(meant.clone())
            .is_some_and(|it| !it.is_empty() && it != *meant)
        {
            return Err(Refusal::BadRequest(
                "the body names another Lease than the path",
            ));
        }
    }
    let version = metadata.resource_version.take().filter(|it| !it.is_empty());
    let before = old.and_then(|old| from_log(&old.lease)).unwrap_or_default();
    if let Some(old) = old {
        let is_other = |uid: &String| !uid.is_empty() && Some(uid) != before.metadata.uid.as_ref();
        if version.is_none() && write.method() == Method::PUT {
            return Err(invalid(
                "metadata.resourceVersion must be specified for an update",
            ));
        }
        if version.is_some_and(|it| it != old.version.to_string())
            || metadata.uid.iter().any(is_other)
        {
            return Err(conflict(target));
        }
    }
    let uid = before.metadata.uid.unwrap_or_else(new_uid);
    let created = (before.metadata.creation_timestamp).unwrap_or(Time(Timestamp::now()));
    (metadata.uid, metadata.creation_timestamp) = (Some(uid.clone()), Some(created));
    validate(&lease).map_err(invalid)?;
    let lease = to_log(lease);
    if lease.rest.len() > MAX_LEASE_BYTES {
        let words = format!("a site Lease may have {MAX_LEASE_BYTES} bytes at most");
        return Err(Refusal::stated(StatusCode::PAYLOAD_TOO_LARGE, words));
    }
    Ok((uid, lease))
}

/// A Lease has no list that a strategic patch would merge but its owners, and no field has a manager.
fn patched(write: &Write<'_>, old: Option<&Record>) -> Result<Value, Refusal> {
    let mut object = old.map_or(json!({}), |old| site_leases::object(old, old.version));
    let unreadable = Refusal::BadRequest("the patch cannot be read");
    match write.media_type() {
        MERGE_PATCH | STRATEGIC_PATCH => {
            json_patch::merge(&mut object, &write.json().ok_or(unreadable)?);
        }
        APPLY_PATCH => {
            let applied = serde_saphyr::from_slice(&write.body).map_err(|_| unreadable)?;
            json_patch::merge(&mut object, &applied);
        }
        JSON_PATCH => {
            let patch: json_patch::Patch =
                serde_json::from_slice(&write.body).map_err(|_| unreadable)?;
            json_patch::patch(&mut object, &patch).map_err(invalid)?;
        }
        _ => {
            return Err(Refusal::stated(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "that is no kind of patch",
            ));
        }
    }
    Ok(object)
}

fn invalid(why: impl std::fmt::Display) -> Refusal {
    Refusal::stated(
        StatusCode::UNPROCESSABLE_ENTITY,
        format!("the Lease is invalid: {why}"),
    )
}

/// The cloud could store no copy of a Lease that fails this.
fn validate(lease: &Lease) -> Result<(), String> {
    let (metadata, spec) = (&lease.metadata, lease.spec.clone().unwrap_or_default());
    let (labels, annotations) = (
        metadata.labels.iter().flatten(),
        metadata.annotations.iter().flatten(),
    );
    let is_key = |key: &str| match key.split_once('/') {
        Some((prefix, name)) => is_domain(prefix) && is_word(name),
        None => is_word(key),
    };
    if let Some((key, _)) = labels.clone().chain(annotations).find(|it| !is_key(it.0)) {
        return Err(format!("{key:?} is no name for a label or an annotation"));
    }
    let rules = [
        (
            metadata.name.as_deref().is_some_and(is_domain),
            "metadata.name must be a DNS subdomain",
        ),
        (
            labels.clone().all(|it| it.1.is_empty() || is_word(it.1)),
            "a label's value is not allowed",
        ),
        (
            metadata
                .finalizers
                .iter()
                .flatten()
                .all(|it| it == SITE_FINALIZER),
            "a site Lease takes no finalizers",
        ),
        (
            spec.lease_duration_seconds.is_none_or(|it| it > 0),
            "spec.leaseDurationSeconds must be greater than 0",
        ),
        (
            spec.lease_transitions.is_none_or(|it| it >= 0),
            "spec.leaseTransitions must not be negative",
        ),
    ];
    (rules.into_iter()).try_for_each(|(holds, rule)| holds.then_some(()).ok_or(rule.to_owned()))
}

fn is_word(text: &str) -> bool {
    text.len() <= 63 && is_made_of(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_domain(text: &str) -> bool {
    let is_part = |part| is_made_of(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-");
    text.len() <= 253 && text.split('.').all(is_part)
}

fn is_made_of(text: &str, is_letter: fn(char) -> bool, inner: &str) -> bool {
    (text.starts_with(is_letter) && text.ends_with(is_letter))
        && text.chars().all(|c| is_letter(c) || inner.contains(c))
}

fn new_uid() -> String {
    let digits =
        |count| String::from_iter(std::iter::repeat_with(|| fastrand::digit(16)).take(count));
    [8, 4, 4, 4, 12].map(digits).join("-").to_ascii_lowercase()
}
