//! The age of cached data.

use std::time::Duration;

use jiff::Timestamp;

/// How old data from `then` is. A clock that has gone back makes it new.
pub(crate) fn age(then: Timestamp) -> Duration {
    Timestamp::now()
        .duration_since(then)
        .try_into()
        .unwrap_or_default()
}
