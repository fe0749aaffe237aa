//! The hub's proxy and cache, between real clients and a real API server.
//!
//! All tests share one control plane. Each has a node, a namespace and a service account of its own.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod add_ons;
mod client;
mod conversion;
mod differential;
mod edge;
mod encodings;
mod greed;
mod guarantees;
mod identity;
mod kubelet;
mod lease;
mod networks;
mod offline;
mod protobuf;
mod routing;
mod sharing;
mod site_access;
mod site_leases;
mod site_page;
mod site_tables;
mod specimen;
mod store;
mod transparency;
mod uplink;
