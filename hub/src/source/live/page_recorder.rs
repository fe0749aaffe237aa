//! Reads one page of a list as it arrives, and makes it part of a view.

use std::sync::Arc;

use bytes::Bytes;
use holdfast_wire::inflate::Inflater;
use holdfast_wire::list::{ListHead, ListReader};
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::ListOptions;
use holdfast_wire::{Error, Version};
use jiff::Timestamp;

use crate::answer::{Chunk, Member};
use crate::cache::{Draft, Objects, ViewKey, Views};

pub(super) struct PageRecorder {
    objects: Arc<Objects>,
    views: Arc<Views>,
    key: ViewKey,
    /// `None` once the page has ended, or has turned out to be unreadable.
    reading: Option<(Inflater, ListReader)>,
    /// `None` if the list will never be a view: it is too large, or its earlier pages did not pass here.
    draft: Option<Draft>,
    /// The version of the earlier pages, if there are any.
    continues: Option<Version>,
    is_from_history: bool,
}

impl PageRecorder {
    pub(super) fn new(
        objects: Arc<Objects>,
        views: Arc<Views>,
        key: ViewKey,
        options: &ListOptions,
        inflater: Inflater,
    ) -> Self {
        let (continues, draft) = match &options.continue_token {
            Some(token) => views.resume_list(&key, token).unzip(),
            None => (None, Some(Draft::default())),
        };
        Self {
            reading: Some((inflater, ListReader::new(key.representation.encoding))),
            is_from_history: options.exact,
            objects,
            views,
            key,
            draft,
            continues,
        }
    }

    pub(super) fn is_recording(&self) -> bool {
        self.reading.is_some() && self.draft.is_some()
    }

    pub(super) fn read(&mut self, bytes: Bytes) -> Chunk {
        let mut members = Vec::new();
        let read = self.split(bytes.clone(), &mut members);
        match &read {
            Ok(None) => {}
            Ok(Some(head)) => self.record(head),
            Err(Error::OverLimit) => self.views.refuse(self.key.clone()),
            Err(_) => tracing::debug!(
                resource = self.key.scope.resource.plural,
                "a list passes unrecorded"
            ),
        }
        if !matches!(read, Ok(None)) {
            (self.reading, self.draft) = (None, None);
        }
        Chunk {
            bytes,
            members,
            head: read.ok().flatten().map(Box::new),
        }
    }

    fn split(
        &mut self,
        bytes: Bytes,
        members: &mut Vec<Member>,
    ) -> Result<Option<ListHead>, Error> {
        let Some((inflater, reader)) = &mut self.reading else {
            return Ok(None);
        };
        let limit = self.views.limits().bytes;
        reader.feed(&inflater.feed(bytes)?, |object| {
            let meta = object.meta()?;
            let stored =
                (meta.version()).and_then(|version| self.objects.intern(version, object.bytes));
            let (key, stored) = (meta.key(), stored.ok_or(Error::Malformed)?);
            if let Some(draft) = &mut self.draft {
                draft.add(key.clone(), stored.clone());
            }
            if self.draft.take_if(|draft| draft.size() > limit).is_some() {
                self.views.refuse(self.key.clone());
            }
            members.push(Member::Stored(key, stored));
            Ok(())
        })
    }

    fn record(&mut self, head: &ListHead) {
        let (Some(draft), Ok(version), Some(kind)) = (
            self.draft.take(),
            head.meta.resource_version.parse(),
            head.type_meta.kind.strip_suffix("List"),
        ) else {
            return;
        };
        let is_outdated = self.is_from_history && self.views.attach(&self.key, version).is_some();
        if is_outdated
            || self.continues.is_some_and(|earlier| earlier != version)
            || head.type_meta.form() != Some(self.key.representation.form)
        {
            return;
        }
        if head.meta.continue_token.is_empty() {
            let type_meta = TypeMeta {
                kind: kind.to_owned(),
                api_version: head.type_meta.api_version.clone(),
            };
            (self.views).record_list(&self.key, type_meta, version, draft, Timestamp::now());
        } else {
            let token = head.meta.continue_token.clone();
            (self.views).pause_list(self.key.clone(), token, version, draft);
        }
    }
}
