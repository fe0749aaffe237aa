//! The kubelet's lists and watches. A change in what it is to be shown is an event of its own, since
//! a new list would wait for the kubelet's back-off.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::{StreamExt, stream};
use holdfast_core::pool::NodeName;
use holdfast_proto::names::SPARE_INFIX;
use holdfast_wire::Version;
use holdfast_wire::accept::{Encoding, Form};
use holdfast_wire::object::TypeMeta;
use holdfast_wire::protobuf::{find, replaced};
use holdfast_wire::request::{ApiRequest, ListOptions};
use holdfast_wire::watch::Change;
use serde_json::Value;
use tokio::sync::watch;
use tower::BoxError;

use super::pull_policy::{self, Registries};
use super::spare;
use crate::answer::{Content, Events, Frame, Frames, Item, Member, Notice, Refusal};
use crate::cache::Views;
use crate::request::Request;
use crate::rewrite::gathering;
use crate::standby::Stages;

const METADATA: u64 = 1;
const RESOURCE_VERSION: u64 = 6;

#[derive(Clone)]
pub(crate) struct OwnPods {
    pub(crate) node_name: NodeName,
    pub(crate) views: Arc<Views>,
    pub(crate) stages: watch::Receiver<Arc<Stages>>,
    pub(crate) registries: Registries,
}

struct Watch {
    pods: OwnPods,
    frames: Frames,
    pending: VecDeque<Frame>,
    /// What the client would resume from.
    position: Version,
    /// As the client was last told.
    are_registries_away: bool,
}

impl OwnPods {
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

    fn rewrite(&self, pod: &Item) -> Option<Vec<u8>> {
        let stages = self.stages.borrow().clone();
        spare::rewrite(&stages, pod).or_else(|| self.registries.rewrite(pod))
    }

    async fn apply_to_list(&self, list: Content) -> Result<Content, Refusal> {
        let mut gathered = match gathering::gather(list, |_| false).await? {
            Ok(gathered) => gathered,
            Err(content) => return Ok(content),
        };
        let (page, are_away, mut is_changed) =
            (&mut gathered.page, self.registries.are_away(), false);
        for member in page
            .members
            .iter_mut()
            .filter(|it| are_away || it.key().contains(SPARE_INFIX))
        {
            let item = member.open(page.encoding).ok_or(Refusal::NotCached)?;
            if let Some(bytes) = self.rewrite(&item).map(Into::into) {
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
            pods: self.clone(),
            frames: events.frames,
            pending: VecDeque::new(),
            position: resumed.unwrap_or_default(),
            are_registries_away: self.registries.are_away(),
        };
        // Something may have changed since the client's list.
        match resumed {
            Some(_) => watch.pods.stages.mark_changed(),
            None => watch.pods.stages.mark_unchanged(),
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
                Ok(()) = self.pods.stages.changed() => {}
                () = self.pods.registries.changed(self.are_registries_away) => self.are_registries_away ^= true,
            }
            self.pending = self.affected().unwrap_or_default();
        };
        if let Frame::Event(notice) = &mut frame {
            self.position = self.position.max(notice.item.version);
            if let Some(bytes) = self.pods.rewrite(&notice.item) {
                notice.rewrite(bytes);
            }
        }
        Some(Ok(frame))
    }

    /// Each pod that the hub may show otherwise than the cloud, at the watch's own version: from an
    /// older one, the client would be sent its history again.
    fn affected(&self) -> Option<VecDeque<Frame>> {
        let (stages, pulls_matter) = (
            self.pods.stages.borrow().clone(),
            self.pods.registries.may_matter(),
        );
        (pulls_matter || !stages.is_empty()).then_some(())?;
        let listing = self.pods.views.pods_on(self.pods.node_name.as_str())?;
        let named = (listing.members()).filter(|it| pulls_matter || it.0.contains(SPARE_INFIX));
        Some(VecDeque::from_iter(named.filter_map(|(key, stored)| {
            let item = Item::open(key.clone(), listing.representation.encoding, stored)?;
            let is_staged = stages.contains_key(&item.object().meta().ok()?.uid);
            (is_staged || pull_policy::relaxed(&item).is_some()).then_some(())?;
            let item = Item {
                bytes: at_version(&item, &self.position.to_string())?.into(),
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

fn at_version(pod: &Item, version: &str) -> Option<Vec<u8>> {
    if pod.encoding == Encoding::Json {
        let mut pod: Value = serde_json::from_slice(&pod.bytes).ok()?;
        *pod.pointer_mut("/metadata/resourceVersion")? = version.into();
        return serde_json::to_vec(&pod).ok();
    }
    let metadata = find(&pod.bytes, &[METADATA]).ok()?;
    let metadata = replaced(metadata, RESOURCE_VERSION, version.as_bytes()).ok()?;
    replaced(&pod.bytes, METADATA, &metadata).ok()
}
