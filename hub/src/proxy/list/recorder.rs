//! Turns one page of a list into part of a view.

use std::sync::Arc;

use bytes::Bytes;
use holdfast_wire::Error;
use holdfast_wire::Version;
use holdfast_wire::accept::Encoding;
use holdfast_wire::inflate::Inflater;
use holdfast_wire::list::{ListHead, ListReader};
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::ListOptions;
use jiff::Timestamp;

use crate::cache::{Cache, Draft, Stored, ViewKey};
use crate::proxy::exchange;
use crate::proxy::overlay::{self, Overlay};
use crate::proxy::reply::Reply;

pub(super) struct Recorder {
    cache: Arc<Cache>,
    key: ViewKey,
    /// `None` once the page has ended, or has turned out to be unreadable.
    reading: Option<(Inflater, ListReader)>,
    draft: Draft,
    earlier_pages: EarlierPages,
    is_from_history: bool,
    size_limit: usize,
    page: Option<(Overlay, Vec<Stored>)>,
    head: Option<ListHead>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EarlierPages {
    None,
    At(Version),
    /// They did not pass through this hub, so the list will never be whole.
    Missed,
}

impl Recorder {
    pub(super) fn new(
        cache: Arc<Cache>,
        key: ViewKey,
        options: &ListOptions,
        reply: &Reply,
    ) -> Option<Self> {
        let views = &cache.views;
        let (earlier_pages, draft) = match options
            .continue_token
            .as_deref()
            .map(|token| views.resume_list(&key, token))
        {
            None => (EarlierPages::None, Draft::default()),
            Some(Some((version, draft))) => (EarlierPages::At(version), draft),
            Some(None) => (EarlierPages::Missed, Draft::default()),
        };
        let size_limit = views.limits().bytes;
        Some(Self {
            reading: Some((
                exchange::inflater(reply)?,
                ListReader::new(key.representation.encoding),
            )),
            is_from_history: options.exact,
            cache,
            key,
            draft,
            earlier_pages,
            size_limit,
            page: None,
            head: None,
        })
    }

    /// Also keeps this page's items, as they are to be served, for [`Self::into_page`].
    pub(super) fn keep_page(&mut self, overlay: Overlay) -> Encoding {
        self.page = Some((overlay, Vec::new()));
        self.key.representation.encoding
    }

    pub(super) fn is_reading(&self) -> bool {
        self.reading.is_some()
    }

    /// `None` unless the page was read to its end.
    pub(super) fn into_page(self) -> Option<(ListHead, Vec<Stored>)> {
        Some((
            self.head?,
            self.page.map(|(_, page)| page).unwrap_or_default(),
        ))
    }

    pub(super) fn feed(&mut self, chunk: Bytes) {
        match self.read(chunk) {
            Ok(None) => return,
            Ok(Some(head)) => {
                self.record(&head);
                self.head = Some(head);
            }
            Err(Error::OverLimit) => self.cache.views.refuse(self.key.clone()),
            Err(Error::Malformed | Error::UnknownKind) => tracing::debug!(
                resource = self.key.scope.resource.plural,
                "a list passes unrecorded"
            ),
        }
        (self.reading, self.draft) = (None, Draft::default());
    }

    fn read(&mut self, chunk: Bytes) -> Result<Option<ListHead>, Error> {
        let Some((inflater, reader)) = &mut self.reading else {
            return Ok(None);
        };
        reader.feed(&inflater.feed(chunk)?, |object| {
            let meta = object.meta()?;
            let stored = (meta.version())
                .and_then(|version| self.cache.objects.intern(version, object.bytes));
            let (name, stored) = (meta.key(), stored.ok_or(Error::Malformed)?);
            if let Some((overlay, page)) = &mut self.page {
                let served = (name == overlay::SERVICE)
                    .then(|| overlay.reseal(&self.cache.objects, object.encoding, &stored));
                page.push(served.flatten().unwrap_or_else(|| stored.clone()));
            }
            self.draft.add(name, stored);
            if self.draft.size() > self.size_limit {
                Err(Error::OverLimit)
            } else {
                Ok(())
            }
        })
    }

    fn record(&mut self, head: &ListHead) {
        let Ok(version) = head.meta.resource_version.parse() else {
            return;
        };
        let follows_on =
            [EarlierPages::None, EarlierPages::At(version)].contains(&self.earlier_pages);
        let Some(kind) = head.type_meta.kind.strip_suffix("List") else {
            return;
        };
        let views = &self.cache.views;
        let is_outdated = self.is_from_history && views.attach(&self.key, version).is_some();
        if !follows_on || is_outdated || head.type_meta.form() != Some(self.key.representation.form)
        {
            return;
        }
        let draft = std::mem::take(&mut self.draft);
        if head.meta.continue_token.is_empty() {
            let type_meta = TypeMeta {
                kind: kind.to_owned(),
                api_version: head.type_meta.api_version.clone(),
            };
            views.record_list(&self.key, type_meta, version, draft, Timestamp::now());
        } else {
            views.pause_list(
                self.key.clone(),
                head.meta.continue_token.clone(),
                version,
                draft,
            );
        }
    }
}
