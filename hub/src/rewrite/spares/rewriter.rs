//! Spares in the kubelet's lists and watches. A new stage is an event of its own, since a new list
//! would wait for the kubelet's back-off.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::{StreamExt, stream};
use holdfast_core::pool::NodeName;
use holdfast_proto::names::SPARE_INFIX;
use holdfast_wire::Version;
use holdfast_wire::accept::Form;
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::{ApiRequest, ListOptions};
use holdfast_wire::watch::Change;
use tokio::sync::watch;
use tower::BoxError;

use super::pod;
use crate::answer::{Content, Events, Frame, Frames, Item, Member, Notice, Refusal};
use crate::cache::Views;
use crate::request::Request;
use crate::rewrite::gathering;
use crate::standby::Stages;

#[derive(Clone)]
pub(crate) struct Spares {
    pub(crate) node_name: NodeName,
    pub(crate) views: Arc<Views>,
    pub(crate) stages: watch::Receiver<Arc<Stages>>,
}

struct Watch {
    spares: Spares,
    frames: Frames,
    pending: VecDeque<Frame>,
    /// What the client would resume from.
    position: Version,
}

impl Spares {
    /// For the node's own read of pods.
    pub(in crate::rewrite) async fn apply(
        &self,
        request: &Request,
        content: Content,
    ) -> Result<Content, Refusal> {
        match (&request.asks, content) {
            (ApiRequest::Watch(_, options), Content::Events(events))
                if events.representation.form == Form::Whole =>
            {
                Ok(Content::Events(self.apply_to_watch(events, options)))
            }
            (ApiRequest::List(..), list) => self.apply_to_list(list).await,
            (_, content) => Ok(content),
        }
    }

    async fn apply_to_list(&self, list: Content) -> Result<Content, Refusal> {
        let mut gathered = match gathering::gather(list, |_| false).await? {
            Ok(gathered) => gathered,
            Err(content) => return Ok(content),
        };
        let (page, stages, mut is_changed) =
            (&mut gathered.page, self.stages.borrow().clone(), false);
        for member in page
            .members
            .iter_mut()
            .filter(|it| it.key().contains(SPARE_INFIX))
        {
            let item = member.open(page.encoding).ok_or(Refusal::NotCached)?;
            if let Some(bytes) = pod::rewrite(&stages, &item).map(Into::into) {
                (*member, is_changed) = (Member::Rewritten(Box::new(Item { bytes, ..item })), true);
            }
        }
        Ok(gathered.into_content(is_changed))
    }

    fn apply_to_watch(&self, events: Events, options: &ListOptions) -> Events {
        let resumed = options
            .version
            .filter(|_| options.initial_events != Some(true));
        let mut watch = Watch {
            spares: self.clone(),
            frames: events.frames,
            pending: VecDeque::new(),
            position: resumed.unwrap_or_default(),
        };
        // A stage may have changed since the client's list.
        match resumed {
            Some(_) => watch.spares.stages.mark_changed(),
            None => watch.spares.stages.mark_unchanged(),
        }
        let frames = stream::unfold(watch, async |mut watch| Some((watch.next().await?, watch)));
        Events {
            frames: frames.boxed(),
            ..events
        }
    }
}

impl Watch {
    async fn next(&mut self) -> Option<Result<Frame, BoxError>> {
        let mut frame = loop {
            if let Some(frame) = self.pending.pop_front() {
                break frame;
            }
            tokio::select! {
                biased;
                frame = self.frames.next() => match frame? {
                    Ok(frame) => break frame,
                    failure => return Some(failure),
                },
                Ok(()) = self.spares.stages.changed() => self.pending = self.staged().unwrap_or_default(),
            }
        };
        if let Frame::Event(notice) = &mut frame {
            self.position = self.position.max(notice.item.version);
            if let Some(bytes) = pod::rewrite(&self.spares.stages.borrow(), &notice.item) {
                notice.rewrite(bytes);
            }
        }
        Some(Ok(frame))
    }

    /// Each spare that has a stage, at the watch's own version: from an older one, the client
    /// would be sent its history again.
    fn staged(&self) -> Option<VecDeque<Frame>> {
        let stages = Some(self.spares.stages.borrow().clone()).filter(|it| !it.is_empty())?;
        let listing = self.spares.views.pods_on(self.spares.node_name.as_str())?;
        let named = listing
            .members()
            .iter()
            .filter(|it| it.0.contains(SPARE_INFIX));
        Some(VecDeque::from_iter(named.filter_map(|(key, stored)| {
            let item = Item::open(key.clone(), listing.representation.encoding, stored)?;
            stages.get(&item.object().meta().ok()?.uid)?;
            let item = Item {
                bytes: pod::at_version(&item, &self.position.to_string())?.into(),
                version: self.position,
                ..item
            };
            let (kind, api_version) = ("Pod".into(), "v1".into());
            Some(Frame::Event(Notice::new(
                Change::Modified,
                TypeMeta { kind, api_version },
                item,
            )))
        })))
    }
}
