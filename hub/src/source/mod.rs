//! Where an answer comes from: the API server if it can give one, and else the cache. The site
//! API answers `site.kubeconfig`.

mod cached;
mod choice;
mod deferral;
mod documents;
mod events;
mod feed;
mod lease;
mod live;
mod pod_status;
mod refusals;
mod server;
mod shared;
mod site_lease;
mod token;
mod tunnel;
mod upkeep;
mod watching;
mod writes;

pub(crate) use self::choice::{Parts, Sources};
pub(crate) use self::lease::OwnLease;
pub(crate) use self::shared::{FeedStatus, SharedFeeds};
