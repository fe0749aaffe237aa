//! The source that answers `site.kubeconfig`: the site as it is now, with or without the cloud.
//!
//! Each hub speaks only for its own node, and decides itself what a peer may see or do. Nothing is
//! worked out, and no peer is called, until somebody asks.

mod directory;
mod entry;
mod kubeconfig;
mod marks;
mod overheard;
mod own;
mod peers;
mod policy;
mod redact;
mod runtime;
mod serve;
mod services;
mod session;
mod start;
mod status_patch;
mod unwell;

pub(crate) use self::kubeconfig::publish;
pub(crate) use self::policy::Policy;
pub(crate) use self::start::{Parts, SiteApi};
pub(crate) use self::unwell::{Unwell, UnwellPod};
