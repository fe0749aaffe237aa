//! Carries all traffic between hubs: gRPC over mutual TLS, on one port.
//!
//! A user adds its service to [`Services`], and calls a peer's through a [`Link`]. The mesh says
//! which hub of the cluster is at the other end. What that hub may ask is for the user to decide.

mod links;
mod listener;
mod passage;
mod services;
mod tls;

pub(crate) use self::links::{Link, Links};
pub(crate) use self::listener::{listen, serve};
pub(crate) use self::passage::{Handler as PassageHandler, PassageRequest};
pub(crate) use self::services::{Caller, Services};
pub(crate) use self::tls::Tls;
