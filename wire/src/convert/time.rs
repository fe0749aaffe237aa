//! Times as JSON has them, and as spans since 1970.
//!
//! These are civil times because jiff's timestamps end a day before the customary "never",
//! 9999-12-31T23:59:59Z.

use jiff::civil::{DateTime, date};
use jiff::fmt::temporal::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};

use crate::error::Error;

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// With `digits` places after the second.
pub(super) fn print(seconds: i64, nanoseconds: i64, digits: u8) -> Result<String, Error> {
    let time = EPOCH
        .checked_add(SignedDuration::from_secs(seconds))
        .and_then(|time| time.checked_add(SignedDuration::from_nanos(nanoseconds)))
        .map_err(|_| Error::Malformed)?;
    Ok(DateTimePrinter::new()
        .precision(Some(digits))
        .datetime_to_string(&time)
        + "Z")
}

/// The second, and the nanoseconds after it.
pub(super) fn parse(text: &str) -> Result<(i64, i64), Error> {
    let time = match text.strip_suffix('Z') {
        Some(civil) => civil.parse::<DateTime>(),
        None => text
            .parse()
            .map(|time: Timestamp| jiff::tz::Offset::UTC.to_datetime(time)),
    };
    let span = time.map_err(|_| Error::Malformed)?.duration_since(EPOCH);
    let nanoseconds = i64::from(span.subsec_nanos());
    Ok((
        span.as_secs() - i64::from(nanoseconds < 0),
        nanoseconds.rem_euclid(1_000_000_000),
    ))
}
