//! Follows one watch's events: where its client stands, and what they mean for its view.

use std::sync::Arc;

use holdfast_wire::Version;
use holdfast_wire::object::Meta;
use holdfast_wire::request::ListOptions;
use holdfast_wire::watch::{Change, Event};
use jiff::Timestamp;

use crate::cache::{Attachment, Cache, Draft, ViewKey};

pub(super) struct Follower {
    cache: Arc<Cache>,
    /// `None` if the watch is not recorded.
    key: Option<ViewKey>,
    position: Position,
    /// The hold on the view, and the version after which this watch has seen every event.
    feeding: Option<(Attachment, Version)>,
}

enum Position {
    /// The client has had every event up to this version.
    At(Version),
    /// A streaming list has not reached its closing bookmark.
    Listing(Draft),
    /// The watch began with the present objects, in no order and with nothing to mark their end.
    Unknown,
}

impl Follower {
    pub(super) fn new(cache: Arc<Cache>, key: Option<ViewKey>, options: &ListOptions) -> Self {
        let position = match (options.initial_events, options.version) {
            (Some(true), _) => Position::Listing(Draft::default()),
            (_, Some(version)) => Position::At(version),
            (_, None) => Position::Unknown,
        };
        let mut follower = Self {
            cache,
            key,
            position,
            feeding: None,
        };
        if let Some(version) = follower.resume_from() {
            follower.attach(version);
        }
        follower
    }

    /// The version from which the watch can go on with no gap and no repeat.
    pub(super) fn resume_from(&self) -> Option<Version> {
        match self.position {
            Position::At(version) => Some(version),
            Position::Listing(_) | Position::Unknown => None,
        }
    }

    pub(super) fn is_listing(&self) -> bool {
        matches!(self.position, Position::Listing(_))
    }

    /// The view, if the cache lacks the list that this watch builds on. A client does not list again
    /// just because its hub is new, or was killed before it had saved.
    pub(super) fn missing_view(&self) -> Option<&ViewKey> {
        let is_needed = self.feeding.is_none() && !self.is_listing();
        self.key
            .as_ref()
            .filter(|key| is_needed && self.cache.views.wants(key))
    }

    /// Starts to feed the view, if it is at `version` or later. The watch must not be past that.
    pub(super) fn attach(&mut self, version: Version) {
        let feed = self
            .key
            .as_ref()
            .and_then(|key| self.cache.views.attach(key, version));
        self.feeding = feed.map(|feed| (feed, version));
    }

    /// Takes the event that the client gets next.
    pub(super) fn follow(&mut self, event: &Event<'_>) {
        let meta = event.object.meta().ok();
        let Some((version, meta)) = meta.and_then(|meta| Some((meta.version()?, meta))) else {
            return self.lose_track();
        };
        if self
            .key
            .as_ref()
            .is_some_and(|key| event.type_meta.form() != Some(key.representation.form))
        {
            (self.key, self.feeding) = (None, None);
        }
        let is_past_start = event.change != Change::Added
            || self
                .feeding
                .as_ref()
                .is_some_and(|(_, after)| version > *after);
        match self.position {
            Position::Listing(_) => return self.follow_listing(event, &meta, version),
            Position::Unknown if !is_past_start => {}
            Position::At(before) => self.position = Position::At(before.max(version)),
            Position::Unknown => self.position = Position::At(version),
        }
        self.record(event, &meta, version);
    }

    /// The stream holds something that the hub cannot read.
    pub(super) fn lose_track(&mut self) {
        (self.key, self.feeding, self.position) = (None, None, Position::Unknown);
    }

    fn follow_listing(&mut self, event: &Event<'_>, meta: &Meta, version: Version) {
        let Position::Listing(draft) = &mut self.position else {
            return;
        };
        if event.ends_initial_events() {
            if let Some(key) = &self.key {
                self.cache.views.record_list(
                    key,
                    event.type_meta.clone(),
                    version,
                    std::mem::take(draft),
                    Timestamp::now(),
                );
            }
            self.position = Position::At(version);
            return self.attach(version);
        }
        if self.key.is_none() || event.change == Change::Bookmark {
            return;
        }
        match self.cache.objects.intern(version, event.object.bytes) {
            Some(stored) if event.change == Change::Added => draft.add(meta.key(), stored),
            _ => self.key = None,
        }
        let views = &self.cache.views;
        if let Some(key) = self.key.take_if(|_| draft.size() > views.limits().bytes) {
            views.refuse(key);
            *draft = Draft::default();
        }
    }

    fn record(&mut self, event: &Event<'_>, meta: &Meta, version: Version) {
        let (Some(key), Some((_, after))) = (&self.key, &mut self.feeding) else {
            return;
        };
        let change = match event.change {
            Change::Bookmark | Change::Error => None,
            Change::Deleted => Some((meta.key(), None)),
            Change::Added | Change::Modified => {
                match self.cache.objects.intern(version, event.object.bytes) {
                    Some(stored) => Some((meta.key(), Some(stored))),
                    None => return self.feeding = None,
                }
            }
        };
        self.cache
            .views
            .record_event(key, *after, version, change, Timestamp::now());
        *after = version.max(*after);
    }
}
