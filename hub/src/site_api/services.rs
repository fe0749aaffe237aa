//! Services and EndpointSlices, from what the node's own readers have cached.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use holdfast_wire::accept::{Encoding, Form};
use holdfast_wire::convert::convert;
use holdfast_wire::object::Object;
use holdfast_wire::table::Kind;
use jiff::SignedDuration;

use super::entry::{Entry, Listing};
use crate::answer::Item;
use crate::cache::{Holding, Source, Views};
use crate::rewrite::Router;

/// A view that is further behind the freshest was left by a reader that has gone.
const MOST_BEHIND: SignedDuration = SignedDuration::from_hours(1);

/// EndpointSlices are as the node's own clients are shown them.
pub(super) fn list(views: &Views, router: &Router, kind: Kind) -> Listing {
    let (mut items, is_complete) = cached(views, kind);
    if kind == Kind::EndpointSlice {
        router.steer_all(&mut items);
    }
    let type_meta = kind.type_meta();
    let entry = |item: Item| {
        let bytes = &convert(&type_meta, item.object(), Encoding::Json)
            .ok()?
            .bytes;
        let encoding = Encoding::Json;
        let json = Object { encoding, bytes }.enveloped(&type_meta).into();
        Some((item.key.clone(), Entry { json, peer: None }))
    };
    let gap = format!(
        "no program on this node reads all {} through the hub, so some may be missing",
        kind.plural()
    );
    Listing {
        entries: items.into_iter().filter_map(entry).collect(),
        warnings: Vec::from_iter((!is_complete).then_some(gap)),
    }
}

/// Also says whether some view has had them all.
fn cached(views: &Views, kind: Kind) -> (Vec<Item>, bool) {
    let mut holdings = views.holdings(|key| {
        Kind::of(&key.scope.resource) == Some(kind)
            && key.source == Source::List
            && key.representation.form == Form::Whole
    });
    holdings.sort_by_key(|it| Reverse(it.confirmed));
    if let Some(freshest) = holdings.first().map(|it| it.confirmed) {
        holdings.retain(|it| it.is_fed || freshest.duration_since(it.confirmed) < MOST_BEHIND);
    }
    let has_all = |Holding { key, .. }: &Holding| {
        key.scope.namespace.is_empty() && key.scope.labels.is_empty() && key.scope.fields.is_empty()
    };
    let whole = holdings.iter().position(has_all);
    holdings.truncate(whole.map_or(usize::MAX, |index| index + 1));
    let mut newest = BTreeMap::<String, Item>::new();
    for holding in holdings {
        for (key, stored) in holding.members {
            if (newest.get(&key)).is_none_or(|seen| seen.version < stored.version()) {
                let item = Item::open(key.clone(), holding.key.representation.encoding, &stored);
                newest.extend(item.map(|item| (key, item)));
            }
        }
    }
    (newest.into_values().collect(), whole.is_some())
}
