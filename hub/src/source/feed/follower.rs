//! Follows a feed's events: where it stands, and what they mean for its view.

use std::sync::Arc;

use holdfast_wire::Version;
use holdfast_wire::request::ListOptions;
use holdfast_wire::watch::Change;
use jiff::Timestamp;

use crate::answer::Notice;
use crate::cache::{Attachment, Draft, Objects, ViewKey, Views};

pub(super) struct Follower {
    objects: Arc<Objects>,
    views: Arc<Views>,
    /// `None` if the feed is not recorded.
    key: Option<ViewKey>,
    position: Position,
    /// The hold on the view, and the version after which this feed has seen every event.
    feeding: Option<(Attachment, Version)>,
}

enum Position {
    /// The reader has had every event up to this version.
    At(Version),
    /// A streaming list has not reached its closing bookmark. It has no draft if it cannot be kept.
    Listing(Option<Draft>),
    /// The watch began with the present objects, in no order and with nothing to mark their end.
    Unknown,
}

impl Follower {
    pub(super) fn new(
        objects: Arc<Objects>,
        views: Arc<Views>,
        key: Option<ViewKey>,
        options: &ListOptions,
    ) -> Self {
        let position = match (options.initial_events, options.version) {
            (Some(true), _) => Position::Listing(key.is_some().then(Draft::default)),
            (_, Some(version)) => Position::At(version),
            (_, None) => Position::Unknown,
        };
        let mut follower = Self {
            objects,
            views,
            key,
            position,
            feeding: None,
        };
        if let Some(version) = follower.position() {
            follower.attach(version);
        }
        follower
    }

    /// The version from which the watch can go on with no gap and no repeat.
    pub(super) fn position(&self) -> Option<Version> {
        match self.position {
            Position::At(version) => Some(version),
            Position::Listing(_) | Position::Unknown => None,
        }
    }

    pub(super) fn is_listing(&self) -> bool {
        matches!(self.position, Position::Listing(_))
    }

    /// The view, if the cache lacks the list that this feed builds on and has room for it.
    pub(super) fn missing_view(&mut self) -> Option<ViewKey> {
        self.feeding.take_if(|(attachment, _)| attachment.is_lost());
        if let (None, Some(version)) = (&self.feeding, self.position()) {
            // Another feed may have fetched it.
            self.attach(version);
        }
        let is_needed = self.feeding.is_none() && !self.is_listing();
        (self
            .key
            .as_ref()
            .filter(|key| is_needed && self.views.wants(key)))
        .cloned()
    }

    /// Starts to feed the view, if it is at `version` or later. The feed must not be past that.
    pub(super) fn attach(&mut self, version: Version) {
        let attachment = (self.key.as_ref()).and_then(|key| self.views.attach(key, version));
        self.feeding = attachment.map(|attachment| (attachment, version));
    }

    /// Takes the event that the reader gets next.
    pub(super) fn follow(&mut self, notice: &Notice) {
        let (form, version) = (notice.type_meta.form(), notice.item.version);
        if (self.key.as_ref()).is_some_and(|key| form != Some(key.representation.form)) {
            (self.key, self.feeding) = (None, None);
        }
        let is_past_start = notice.change != Change::Added
            || (self.feeding.as_ref()).is_some_and(|(_, after)| version > *after);
        match self.position {
            Position::Listing(_) => return self.follow_listing(notice),
            Position::Unknown if !is_past_start => {}
            Position::At(before) => self.position = Position::At(before.max(version)),
            Position::Unknown => self.position = Position::At(version),
        }
        self.record(notice);
    }

    /// The stream holds something that the hub cannot read.
    pub(super) fn lose_track(&mut self) {
        (self.key, self.feeding, self.position) = (None, None, Position::Unknown);
    }

    fn follow_listing(&mut self, notice: &Notice) {
        let (Position::Listing(kept), item) = (&mut self.position, &notice.item) else {
            return;
        };
        if notice.ends_initial_events() {
            if let (Some(key), Some(draft)) = (&self.key, kept.take()) {
                let type_meta = notice.type_meta.clone();
                (self.views).record_list(key, type_meta, item.version, draft, Timestamp::now());
            }
            self.position = Position::At(item.version);
            return self.attach(item.version);
        }
        let (Some(key), Some(draft)) = (&self.key, kept.as_mut()) else {
            return;
        };
        if notice.change == Change::Bookmark {
            return;
        }
        match self.objects.intern(item.version, &item.bytes) {
            Some(stored) if notice.change == Change::Added => draft.add(item.key.clone(), stored),
            _ => return *kept = None,
        }
        if draft.size() > self.views.limits().bytes {
            self.views.refuse(key.clone());
            *kept = None;
        }
    }

    fn record(&mut self, notice: &Notice) {
        let (Some(key), Some((attachment, after))) = (&self.key, &mut self.feeding) else {
            return;
        };
        if attachment.is_lost() {
            return;
        }
        let item = &notice.item;
        let change = match notice.change {
            Change::Bookmark | Change::Error => None,
            Change::Deleted => Some((item.key.clone(), None)),
            Change::Added | Change::Modified => {
                match self.objects.intern(item.version, &item.bytes) {
                    Some(stored) => Some((item.key.clone(), Some(stored))),
                    None => return self.feeding = None,
                }
            }
        };
        (self.views).record_event(key, *after, item.version, change, Timestamp::now());
        *after = item.version.max(*after);
    }
}
