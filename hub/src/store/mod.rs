//! Seals, compresses and saves the cache's records, and outlives whatever the disk or sled does.
//!
//! It knows records, and nothing of what they mean. The cache holds a [`Store`], which packs bytes
//! and hears of changes; the [`Saver`] takes those changes from it through [`Contents`].

mod database;
mod digest;
mod engine;
mod error;
mod folder;
mod handle;
mod journal;
mod key;
mod loading;
mod manifest;
mod pace;
mod packed;
mod record;
mod saver;
mod seal;
#[cfg(test)]
mod tests;
mod volume;
mod worker;

pub(crate) use self::digest::Digest;
pub(crate) use self::handle::{Health, Store};
pub(crate) use self::journal::Journal;
pub(crate) use self::key::KeyLocation;
pub(crate) use self::manifest::Owner;
pub(crate) use self::pace::Change;
pub(crate) use self::packed::{Label, Packed};
pub(crate) use self::record::{Changes, Contents, Key, Kind, Records, Size, Value};
pub(crate) use self::saver::Saver;
