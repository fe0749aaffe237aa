//! Columns, and what the cells of several kinds have in common.

use jiff::Timestamp;
use serde_json::Value;

use crate::json::text;

pub(super) const NONE: &str = "<none>";
pub(super) const UNKNOWN: &str = "<unknown>";

/// A column's name, and whether only `-o wide` shows it.
pub(super) type Column = (&'static str, bool);

pub(super) fn or<'a>(text: &'a str, otherwise: &'a str) -> &'a str {
    if text.is_empty() { otherwise } else { text }
}

pub(super) fn time(value: &Value) -> Option<Timestamp> {
    text(value).parse().ok()
}

pub(super) fn age(object: &Value, now: Timestamp) -> String {
    since(time(&object["metadata"]["creationTimestamp"]), now)
}

pub(super) fn since(then: Option<Timestamp>, now: Timestamp) -> String {
    then.map_or(UNKNOWN.into(), |then| {
        span(now.duration_since(then).as_secs())
    })
}

/// Two units while the larger is small, and then one.
fn span(seconds: i64) -> String {
    const MINUTE: (i64, char) = (60, 'm');
    const HOUR: (i64, char) = (3600, 'h');
    const DAY: (i64, char) = (86_400, 'd');
    const YEAR: (i64, char) = (365 * DAY.0, 'y');
    let (large, small) = match seconds {
        ..-1 => return "<invalid>".into(),
        -1..120 => return format!("{}s", seconds.max(0)),
        _ if seconds < 10 * MINUTE.0 => (MINUTE, Some((1, 's'))),
        _ if seconds < 3 * HOUR.0 => (MINUTE, None),
        _ if seconds < 8 * HOUR.0 => (HOUR, Some(MINUTE)),
        _ if seconds < 2 * DAY.0 => (HOUR, None),
        _ if seconds < 8 * DAY.0 => (DAY, Some(HOUR)),
        _ if seconds < 2 * YEAR.0 => (DAY, None),
        _ if seconds < 8 * YEAR.0 => (YEAR, Some(DAY)),
        _ => (YEAR, None),
    };
    let whole = format!("{}{}", seconds / large.0, large.1);
    match small.map(|(length, sign)| (seconds % large.0 / length, sign)) {
        Some((count @ 1.., sign)) => format!("{whole}{count}{sign}"),
        _ => whole,
    }
}
