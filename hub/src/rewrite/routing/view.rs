//! The slices in a scope, as the cache has them for one caller.

use std::sync::Arc;

use holdfast_wire::Version;
use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::Scope;

use super::plan::Plan;
use super::slice::{self, Slice};
use super::steering::Steering;
use crate::access::Caller;
use crate::answer::Item;
use crate::cache::{Stored, Views};

pub(super) struct SliceReader {
    views: Arc<Views>,
    caller: Caller,
    scope: Scope,
}

pub(super) struct SliceView {
    pub(super) type_meta: TypeMeta,
    pub(super) version: Version,
    pub(super) encoding: Encoding,
    pub(super) slices: Vec<(Slice, Stored)>,
}

impl SliceReader {
    pub(super) fn new(views: Arc<Views>, caller: Caller, scope: Scope) -> Self {
        Self {
            views,
            caller,
            scope,
        }
    }

    /// The freshest view, in the `preferred` encoding if two are as fresh.
    pub(super) async fn read(&self, preferred: Encoding) -> Option<SliceView> {
        let accepted = [preferred, preferred.other()].map(Representation::whole);
        let (identity, mut turn) = (self.caller.reader().ok()?, self.caller.turn().await);
        let listing = self.views.list(identity, &self.scope, &accepted, None)?;
        let (encoding, mut slices) = (listing.representation.encoding, Vec::new());
        for (key, stored) in listing.members() {
            if listing.selects(stored)? {
                let slice = Slice::read(&Item::open(key.clone(), encoding, stored)?);
                slices.extend(slice.map(|slice| (slice, stored.clone())));
            }
            turn.worked_on(stored.length() * slice::PARSING_COST).await;
        }
        Some(SliceView {
            type_meta: listing.type_meta,
            version: listing.version,
            encoding,
            slices,
        })
    }

    /// Reads the view only if a slice's action depends on its siblings.
    pub(super) async fn plan(&self, steering: Arc<Steering>) -> Plan {
        let view = match steering.is_cut_off() {
            true => self.read(Encoding::Protobuf).await,
            false => None,
        };
        Plan::new(steering, view.iter().flat_map(SliceView::parsed))
    }
}

impl SliceView {
    pub(super) fn parsed(&self) -> impl Iterator<Item = &Slice> {
        self.slices.iter().map(|(slice, _)| slice)
    }
}
