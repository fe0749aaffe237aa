//! What the kubelet has lately tried to tell the cloud, kept unparsed until somebody asks.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::object::{self, TypeMeta};
use holdfast_wire::request::Target;
use holdfast_wire::table::Kind;
use http::Method;
use parking_lot::Mutex;
use serde_json::Value;

use super::status_patch;
use crate::cache::{Identity, Lookup, Stored, Views};
use crate::message;
use crate::request::Request;

const MAX_PATCHES: usize = 512;
const MAX_EVENTS: usize = 384;
const MAX_EVENT_SIZE: usize = 4 << 10;
/// As long as the API server keeps one.
const EVENT_LIFE: Duration = Duration::from_hours(1);
/// A kubelet repeats a patch until it sees the result. It says nothing when its node is as cached again.
const REPEATED_WITHIN: Duration = Duration::from_secs(45);

pub(crate) struct Overheard {
    views: Arc<Views>,
    patches: Mutex<HashMap<(Kind, String), Patch>>,
    events: Mutex<VecDeque<(Instant, Arc<EventWrite>)>>,
}

#[derive(Clone)]
struct Patch {
    /// The object as the kubelet had just read it.
    base: (Stored, TypeMeta, Encoding),
    body: Arc<[u8]>,
    at: Instant,
    is_stored: bool,
}

/// The creation of an event, or a patch of its count.
pub(super) struct EventWrite {
    pub(super) is_patch: bool,
    pub(super) path: String,
    pub(super) encoding: Encoding,
    pub(super) body: Vec<u8>,
}

impl Overheard {
    pub(super) fn new(views: Arc<Views>) -> Self {
        Self {
            views,
            patches: Mutex::default(),
            events: Mutex::default(),
        }
    }

    /// Takes note of one of the node's writes, before it is sent.
    pub(crate) fn note(&self, request: &Request, target: &Target, body: &[u8]) {
        let is_patch = request.head.method == Method::PATCH;
        match Kind::of(&target.resource) {
            Some(Kind::Event) if is_patch || request.head.method == Method::POST => {
                self.note_event(request, is_patch, body);
            }
            Some(kind @ (Kind::Pod | Kind::Node)) if is_patch && target.subresource == "status" => {
                self.note_status(kind, target, body);
            }
            _ => {}
        }
    }

    /// The API server has taken the write to `target`.
    pub(crate) fn note_stored(&self, target: &Target) {
        let mut patches = self.patches.lock();
        let key = Kind::of(&target.resource)
            .map(|kind| (kind, object::key(&target.namespace, &target.name)));
        if let Some(patch) = key.and_then(|key| patches.get_mut(&key)) {
            patch.is_stored = true;
        }
    }

    fn note_status(&self, kind: Kind, target: &Target, body: &[u8]) {
        let is_of_status = memchr::memmem::find(body, br#""status":{"#).is_some();
        let found = is_of_status.then(|| {
            self.views
                .get(Identity::Node, target, &Representation::EITHER)
        });
        let Some(Lookup::Found {
            encoding,
            type_meta,
            object,
            ..
        }) = found
        else {
            return;
        };
        let patch = Patch {
            base: (object, type_meta, encoding),
            body: body.into(),
            at: Instant::now(),
            is_stored: false,
        };
        let mut patches = self.patches.lock();
        patches.retain(|(kind, _), patch| !patch.has_lapsed(*kind));
        if patches.len() >= MAX_PATCHES {
            let oldest = patches.values().map(|patch| patch.at).min();
            patches.retain(|_, patch| Some(patch.at) > oldest);
        }
        patches.insert((kind, object::key(&target.namespace, &target.name)), patch);
    }

    fn note_event(&self, request: &Request, is_patch: bool, body: &[u8]) {
        if body.len() > MAX_EVENT_SIZE {
            return;
        }
        let write = EventWrite {
            is_patch,
            path: request.head.uri.path().to_owned(),
            encoding: message::encoding(&request.head.headers).unwrap_or(Encoding::Json),
            body: body.to_vec(),
        };
        let mut events = self.events.lock();
        if is_patch {
            // A patch carries the total count, so the latest stands for all. It needs its event.
            events.retain(|(_, old)| old.path != write.path);
            let name = write.path.rsplit('/').next().unwrap_or_default().as_bytes();
            let is_its_event =
                |old: &EventWrite| !old.is_patch && memchr::memmem::find(&old.body, name).is_some();
            let place = events.iter().position(|(_, old)| is_its_event(old));
            let event = place.and_then(|place| events.remove(place));
            events.extend(event);
        }
        if events.len() >= MAX_EVENTS {
            events.pop_front();
        }
        events.push_back((Instant::now(), Arc::new(write)));
    }

    /// Oldest first, each with whether it is within an event's life.
    pub(super) fn events(&self) -> Vec<(bool, Arc<EventWrite>)> {
        let events = self.events.lock();
        Vec::from_iter(
            events
                .iter()
                .map(|(at, write)| (at.elapsed() < EVENT_LIFE, write.clone())),
        )
    }

    /// Gives a cached object the status that the kubelet has found since.
    pub(super) fn update(
        &self,
        kind: Kind,
        key: &str,
        cached: &Stored,
        object: &mut Value,
    ) -> Option<()> {
        let patch = self.patches.lock().get(&(kind, key.to_owned())).cloned()?;
        let (base, type_meta, encoding) = &patch.base;
        if patch.has_lapsed(kind) || (patch.is_stored && cached.version() > base.version()) {
            return None;
        }
        let mut base = base.to_json(type_meta, *encoding)?;
        if base["metadata"]["uid"] != object["metadata"]["uid"] {
            return None;
        }
        status_patch::apply(&mut base, &serde_json::from_slice(&patch.body).ok()?);
        let status = base.get_mut("status")?.take();
        object
            .as_object_mut()?
            .insert("status".into(), status)
            .map(drop)
    }
}

impl Patch {
    fn has_lapsed(&self, kind: Kind) -> bool {
        (self.is_stored || kind == Kind::Node) && self.at.elapsed() > REPEATED_WITHIN
    }
}
