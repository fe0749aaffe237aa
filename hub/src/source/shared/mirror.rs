//! A feed's objects as they are now, and its recent events.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use holdfast_core::pool::NodeName;
use holdfast_wire::Version;
use holdfast_wire::accept::Encoding;
use holdfast_wire::object::TypeMeta;
use holdfast_wire::watch::Change;

use crate::answer::{Item, Notice};

const MOST_EVENTS: usize = 2048;

/// Where a feed's events come from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Supply {
    /// It expects to have a source soon.
    #[default]
    Seeking,
    Server,
    Peer(NodeName),
    /// It has none, and does not expect one soon.
    Parked,
    Closed,
}

#[derive(Default)]
pub(super) struct Mirror {
    pub supply: Supply,
    /// How often it has been parked. Each reader then waits for its own gate.
    pub outages: u64,
    /// How often it has been listed. Events are missing between two lists.
    pub lists: u64,
    pub content: Option<Content>,
}

pub(super) struct Content {
    pub type_meta: TypeMeta,
    pub encoding: Encoding,
    pub version: Version,
    pub objects: BTreeMap<String, Item>,
    object_bytes: usize,
    /// The log has every event after this version.
    floor: Version,
    log: VecDeque<Arc<Entry>>,
    log_bytes: usize,
    /// How many events have left the log.
    dropped: u64,
}

pub(super) struct Entry {
    pub notice: Notice,
    /// The object before the event, by which a selector's reader knows whether it had it.
    pub previous: Option<Item>,
}

impl Supply {
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Server | Self::Peer(_))
    }
}

impl Entry {
    fn size(&self) -> usize {
        self.notice.item.bytes.len() + self.previous.as_ref().map_or(0, |it| it.bytes.len())
    }
}

impl Content {
    pub fn new(
        type_meta: TypeMeta,
        encoding: Encoding,
        version: Version,
        items: Vec<Item>,
    ) -> Self {
        Self {
            type_meta,
            encoding,
            version,
            object_bytes: items.iter().map(|it| it.bytes.len()).sum(),
            objects: items.into_iter().map(|it| (it.key.clone(), it)).collect(),
            floor: version,
            log: VecDeque::new(),
            log_bytes: 0,
            dropped: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.object_bytes
    }

    /// The log keeps up to `room` bytes.
    pub fn apply(&mut self, notice: Notice, room: usize) {
        let item = &notice.item;
        let previous = match notice.change {
            Change::Bookmark | Change::Error => None,
            Change::Deleted => self.objects.remove(&item.key),
            Change::Added | Change::Modified => {
                self.object_bytes += item.bytes.len();
                self.objects.insert(item.key.clone(), item.clone())
            }
        };
        self.object_bytes -= previous.as_ref().map_or(0, |it| it.bytes.len());
        self.version = self.version.max(item.version);
        let entry = Entry { notice, previous };
        self.log_bytes += entry.size();
        self.log.push_back(Arc::new(entry));
        while (self.log.len() > MOST_EVENTS || (self.log_bytes > room && self.log.len() > 1))
            && let Some(oldest) = self.log.pop_front()
        {
            self.log_bytes -= oldest.size();
            (self.floor, self.dropped) = (oldest.notice.item.version, self.dropped + 1);
        }
    }

    /// The number of the first event after `version`, unless some of those are gone.
    pub fn first_after(&self, version: Version) -> Option<u64> {
        let earlier = self
            .log
            .partition_point(|it| it.notice.item.version <= version);
        (version >= self.floor).then_some(self.dropped + earlier as u64)
    }

    /// Up to `most` events from `number` on. `None` if that one is gone.
    pub fn events(&self, number: u64, most: usize) -> Option<Vec<Arc<Entry>>> {
        let skipped = usize::try_from(number.checked_sub(self.dropped)?).ok()?;
        Some(self.log.iter().skip(skipped).take(most).cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_can_begin_only_where_no_later_event_is_gone() {
        let type_meta = TypeMeta {
            kind: "Service".into(),
            api_version: "v1".into(),
        };
        let mut content = Content::new(type_meta.clone(), Encoding::Json, 10, Vec::new());
        for (change, version) in [
            (Change::Added, 12),
            (Change::Modified, 14),
            (Change::Deleted, 16),
        ] {
            let item = Item {
                key: "a".into(),
                version,
                encoding: Encoding::Json,
                bytes: vec![0; 100].into(),
            };
            content.apply(Notice::new(change, type_meta.clone(), item), 400);
        }
        let firsts = [10, 11, 12, 13, 14, 16, 99].map(|version| content.first_after(version));
        assert_eq!(
            firsts,
            [None, None, Some(1), Some(1), Some(2), Some(3), Some(3)]
        );
        assert!(content.events(0, 9).is_none());
        assert_eq!(
            content.events(1, 9).unwrap()[0]
                .previous
                .as_ref()
                .unwrap()
                .version,
            12
        );
        assert_eq!((content.size(), content.version), (0, 16));
    }
}
