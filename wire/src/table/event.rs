//! An event's row.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::cell::{Column, or, since, time};
use crate::json::text;

pub(super) const COLUMNS: &[Column] = &[
    ("Last Seen", false),
    ("Type", false),
    ("Reason", false),
    ("Object", false),
    ("Subobject", true),
    ("Source", true),
    ("Message", false),
    ("First Seen", true),
    ("Count", true),
    ("Name", true),
];

pub(super) fn cells(event: &Value, now: Timestamp) -> Value {
    let (series, subject) = (&event["series"], &event["involvedObject"]);
    let first = time(&event["firstTimestamp"]).or(time(&event["eventTime"]));
    let (last, count) = match series.is_object() {
        true => (time(&series["lastObservedTime"]), series["count"].as_i64()),
        false => (
            time(&event["lastTimestamp"]).or(first),
            event["count"].as_i64().filter(|count| *count != 0),
        ),
    };
    let object = match (
        text(&subject["kind"]).to_lowercase(),
        text(&subject["name"]),
    ) {
        (kind, "") => kind,
        (kind, name) => format!("{kind}/{name}"),
    };
    let source = match or(
        text(&event["source"]["host"]),
        text(&event["reportingInstance"]),
    ) {
        "" => reporter(event).to_owned(),
        host => format!("{}, {host}", reporter(event)),
    };
    json!([
        since(last, now),
        text(&event["type"]),
        text(&event["reason"]),
        object,
        text(&subject["fieldPath"]),
        source,
        text(&event["message"]).trim(),
        since(first, now),
        count.unwrap_or(1),
        event["metadata"]["name"],
    ])
}

pub(super) fn reporter(event: &Value) -> &str {
    or(
        text(&event["source"]["component"]),
        text(&event["reportingComponent"]),
    )
}
