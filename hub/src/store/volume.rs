//! One folder and its key, and the ways to bring it up to date. All of this blocks.

use sled::IVec;

use super::database::{self, AMPLIFICATION, Database};
use super::error::Error;
use super::folder::{self, Folder};
use super::key::KeyLocation;
use super::loading;
use super::manifest::Manifest;
use super::pace::Urgency;
use super::record::{Contents, Key, Records, Value};
use super::seal::Sealer;

/// sled keeps some 3 KiB for each change until its batch ends. So more changes than this, if they
/// are also a good part of the cache, go into a new database where there is room for one.
pub(super) const LARGE_BATCH: usize = 500;
/// So many saves in a row find some room but not enough before the old database gives way.
const CRAMPED_SAVES: u32 = 3;
/// So many saves in a row fail in one database before another is tried.
const FAILED_SAVES: u32 = 3;

pub(super) struct Volume {
    pub(super) folder: Folder,
    pub(super) key: KeyLocation,
    pub(super) sealer: Option<Sealer>,
    pub(super) database: Option<Database>,
    /// Whether it may lack more than the changes that are yet to be taken.
    pub(super) is_behind: bool,
    /// What its databases took after the last save that worked.
    settled_size: u64,
    cramped_saves: u32,
    failed_saves: u32,
}

impl Volume {
    pub(super) fn new(folder: Folder, key: KeyLocation) -> Self {
        Self {
            folder,
            key,
            sealer: None,
            database: None,
            is_behind: false,
            settled_size: 0,
            cramped_saves: 0,
            failed_saves: 0,
        }
    }

    /// Gives `contents` what is on disk, and returns whether there was anything.
    pub(super) fn load(&mut self, contents: &dyn Contents) -> Result<bool, Error> {
        let sealer = self.key.read()?;
        let Some(manifest) = loading::manifest(&self.folder)? else {
            self.sealer = sealer;
            return Ok(false);
        };
        let sealer = sealer.ok_or_else(|| Error::Key("it is missing".into()))?;
        let (database, records) = loading::read(&self.folder, manifest)?;
        let records = records.into_iter().map(|(key, bytes)| {
            let key = Key(key.to_vec());
            Value::unseal(&key, bytes, &sealer).map(|value| (key, value))
        });
        let records: Option<Records> = records.collect();
        let records =
            records.ok_or_else(|| Error::Foreign("encrypted under another key".into()))?;
        self.folder.check_held()?;
        (contents.adopt(records))
            .ok_or_else(|| Error::Damaged("its records do not fit together".into()))?;
        (self.sealer, self.database) = (Some(sealer), database);
        self.settled_size = self.folder.size_of_databases();
        Ok(true)
    }

    /// Gives up what could not be read, so that the next save starts afresh.
    pub(super) fn set_aside(&mut self) -> Result<(), Error> {
        self.folder.set_aside()?;
        self.key.set_aside_if_unreadable()
    }

    pub(super) fn remove(&mut self) -> Result<(), Error> {
        self.database = None;
        self.folder.remove_databases_except(None)?;
        Ok(folder::remove(&self.folder.path)?)
    }

    /// Takes from `contents` before it touches the disk, so a thread that hangs takes nothing late.
    pub(super) fn save(&mut self, contents: &dyn Contents, urgency: Urgency) -> Result<(), Error> {
        let (changes, size) = (contents.take_changes(), contents.size());
        let is_sweeping = changes.len() > LARGE_BATCH.max(size.objects / 2);
        let is_bloated =
            (self.database.as_ref()).is_some_and(|database| database.is_bloated(size.bytes));
        let prefers_new = is_sweeping || is_bloated;
        let outcome = loading::unless_it_panics(|| match (&mut self.database, &self.sealer) {
            (Some(database), Some(sealer)) if !self.is_behind && !prefers_new => {
                let sealed = changes.into_iter().map(|(key, value)| {
                    let value = value.map(|value| seal(&key, value, sealer)).transpose()?;
                    Ok((key.0.into(), value))
                });
                match sealed.collect::<Result<database::Changes, Error>>()? {
                    changes if changes.is_empty() => Ok(()),
                    changes => database.write(changes, urgency),
                }
            }
            _ => {
                drop(changes);
                self.rewrite(contents.take_everything(), prefers_new)
            }
        });
        self.is_behind = outcome.is_err();
        match &outcome {
            Ok(()) => {
                (self.cramped_saves, self.failed_saves) = (0, 0);
                self.settled_size = self.database.as_ref().map_or(0, Database::size_on_disk);
            }
            Err(cause) => self.count_failure(cause),
        }
        outcome
    }

    fn count_failure(&mut self, cause: &Error) {
        if !matches!(cause, Error::Full(_)) {
            self.database = None;
            self.failed_saves = match cause {
                Error::Stuck => FAILED_SAVES,
                _ => self.failed_saves.wrapping_add(1),
            };
        }
        // Room that failed saves have used up is no sign of anything else filling the disk.
        let wasted = self
            .folder
            .size_of_databases()
            .saturating_sub(self.settled_size);
        let is_cramped = matches!(cause, Error::Full(_) | Error::RanOut)
            && self.folder.room_with(wasted).is_ok();
        self.cramped_saves = if is_cramped {
            self.cramped_saves.saturating_add(1)
        } else {
            0
        };
    }

    /// Mends the current database if it can, since that takes no more room than the difference.
    fn rewrite(&mut self, mut records: Records, prefers_new: bool) -> Result<(), Error> {
        self.folder.make()?;
        let is_cramped = self.cramped_saves >= CRAMPED_SAVES;
        if !is_cramped {
            self.folder.check_writable()?;
        }
        let sealer = match &self.sealer {
            Some(sealer) => sealer.clone(),
            None => self.sealer.insert(self.key.read_or_make()?).clone(),
        };
        records.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        records.dedup_by(|(one, _), (other, _)| one == other);
        let records = (records.into_iter())
            .map(|(key, value)| seal(&key, value, &sealer).map(|bytes| (key.0.into(), bytes)))
            .collect::<Result<database::Records, Error>>()?;

        let current = match Manifest::load(&self.folder.path) {
            Err(cause) if cause.may_pass() => return Err(cause),
            manifest => manifest.ok().flatten(),
        };
        let current_path = current
            .as_ref()
            .map(|current| current.database_path(&self.folder.path));
        if self.database.as_ref().map(Database::path) != current_path {
            self.database = None;
        }
        self.folder
            .remove_databases_except(current_path.as_deref())?;
        let size = database::content_size(&records);
        let has_room_for_two = (self.folder.room()).is_ok_and(|room| room >= AMPLIFICATION * size);
        // Not on a disk that stays full: whatever fills it would take the room that this frees.
        if is_cramped
            && !has_room_for_two
            && self.folder.room_with(self.folder.reclaimable())? >= database::least_room(&records)
        {
            self.database = None;
            self.folder.remove_set_aside()?;
            self.folder.remove_databases_except(None)?;
            return self.replace(records);
        }
        let is_failing = self.failed_saves % (FAILED_SAVES + 1) == FAILED_SAVES;
        if !(has_room_for_two && (prefers_new || is_failing)) {
            if self.database.is_none() {
                let reopened = current
                    .as_ref()
                    .map(|current| loading::reopen(&self.folder, current));
                self.database = reopened.and_then(Result::ok);
            }
            if let Some(database) = &mut self.database {
                let is_same = |key: &[u8], old: &IVec, new: &IVec| {
                    (sealer.open(key, new)).is_some_and(|new| sealer.open(key, old) == Some(new))
                };
                let changes = database.reconcile(&records, is_same)?;
                if !has_room_for_two || changes.len() <= LARGE_BATCH.max(records.len() / 8) {
                    return database.write(changes, Urgency::Prompt);
                }
            }
        }
        self.replace(records)
    }

    fn replace(&mut self, records: database::Records) -> Result<(), Error> {
        let created = Database::create(&self.folder, records);
        let kept = match &created {
            Ok(database) => Some(database.path()),
            // The manifest may have been replaced although that seemed to fail.
            Err(_) => Manifest::load(&self.folder.path)?
                .map(|current| current.database_path(&self.folder.path)),
        };
        let outcome = created.map(|database| self.database = Some(database));
        outcome.and(self.folder.remove_databases_except(kept.as_deref()))
    }
}

fn seal(key: &Key, value: Value, sealer: &Sealer) -> Result<IVec, Error> {
    (value.seal(key, sealer)).ok_or_else(|| Error::Damaged("a record cannot be sealed".into()))
}
