//! Writes drills of random faults. The same seed and length give the same file.

pub(super) mod bad_links;
pub(super) mod outages;
