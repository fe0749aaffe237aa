//! What the hub has seen, and who may see it again.
//!
//! The cache lives in memory. The store copies it to disk behind its back, so no request waits for
//! the disk, and a broken disk costs only what a restart would keep.
//!
//! Each part has one lock, which is never held across I/O or while objects are opened. Locks are
//! taken in the order views, documents, credentials, objects, and then the store's.

mod age;
mod census;
mod credentials;
mod denials;
mod documents;
mod exchanges;
mod identity;
mod listing;
mod lookup;
mod missing;
mod objects;
mod outbox;
mod parts;
mod paused;
mod question;
mod recording;
mod room;
mod saving;
mod share;
mod shelf;
mod starts;
mod table;
#[cfg(test)]
mod tests;
mod token;
mod upkeep;
mod view;
mod view_map;
mod views;

pub(crate) use self::age::age;
pub(crate) use self::census::Holding;
pub(crate) use self::documents::DocumentKey;
pub(crate) use self::identity::Identity;
pub(crate) use self::listing::{Listing, Narrowing};
pub(crate) use self::lookup::Lookup;
pub(crate) use self::objects::Stored;
pub(crate) use self::outbox::{AuditRecord, QueuedEvent};
pub(crate) use self::parts::{Cache, CacheStatus};
pub(crate) use self::question::{Exchange, Outcome, Question, Right};
pub(crate) use self::room::Limits;
pub(crate) use self::starts::Start;
pub(crate) use self::token::{Bearer, Grant, TokenSpec, User, expiry_of, has_audiences_of};
pub(crate) use self::view::{Attachment, Draft, Source, ViewKey};
pub(crate) use self::{
    credentials::Credentials, documents::Documents, objects::Objects, outbox::Outbox, views::Views,
};
pub(crate) use crate::store::Health;
