//! A seeded simulator that checks Holdfast's promise on virtual time.

pub mod addresses;
pub mod eviction;
pub mod fleet;
pub mod leases;
