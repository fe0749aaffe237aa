//! How fast the controller writes. Lease renewals have one lane of these bounds, and all else another.

use std::time::Duration;

/// The time between two looks at what is wanted.
pub const PASS: Duration = Duration::from_millis(250);
/// The writes of a lane that are under way at once.
pub const CONCURRENCY: usize = 32;
/// Those that are under way or waiting.
pub const MAX_PENDING: usize = 1024;
/// A write that has waited this long may rest on an outdated verdict, and is planned again.
pub const MAX_WAIT: Duration = Duration::from_secs(1);
