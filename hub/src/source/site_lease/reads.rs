//! Lists and watches of which the site decides every Lease.

use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_core::site_log::{FIRST_VERSION, Ledger};
use holdfast_wire::Version;
use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::list::{ListHead, ListMeta};
use holdfast_wire::request::{ListOptions, Scope};
use holdfast_wire::watch::{Change, initial_events_end};
use tokio_util::sync::CancellationToken;

use crate::answer::site_leases::{self, event, select, type_of};
use crate::answer::{Events, Frame, Page};
use crate::site_log::SiteLeases;

/// The caller's rights are looked at again when it comes back.
const LONGEST_WATCH: Duration = Duration::from_secs(600);

pub(super) fn page(ledger: &Ledger, scope: &Scope, encoding: Encoding) -> Page {
    let meta = ListMeta {
        resource_version: ledger.version.to_string(),
        ..ListMeta::default()
    };
    let type_meta = type_of("LeaseList");
    Page {
        head: ListHead { type_meta, meta },
        encoding,
        members: site_leases::members(&select(ledger, scope), encoding).collect(),
    }
}

pub(super) fn events(
    log: &SiteLeases,
    ledger: &Ledger,
    (scope, options): (&Scope, &ListOptions),
    encoding: Encoding,
    closing: CancellationToken,
) -> Events {
    let is_listing = options.initial_events.unwrap_or(options.version.is_none());
    let since = match is_listing {
        true => Some(0),
        false => Some(options.version.unwrap_or(ledger.version))
            .filter(|it| (ledger.last_removal.max(FIRST_VERSION)..=ledger.version).contains(it)),
    };
    let frames = match since {
        None => stream::iter([Ok(site_leases::relist(encoding))]).boxed(),
        Some(since) => {
            let mut first = missed(ledger, scope, since, encoding);
            let end = initial_events_end(encoding, type_of("Lease"), ledger.version);
            first.extend((options.initial_events == Some(true)).then_some(Frame::Opaque(end)));
            let later = site_leases::changes(log.ledger.clone(), ledger, scope.clone(), encoding);
            let timeout = options.timeout.unwrap_or(LONGEST_WATCH).min(LONGEST_WATCH);
            let ends = tokio::time::timeout(timeout, closing.cancelled_owned());
            let frames = stream::iter(first)
                .chain(later)
                .map(Ok)
                .take_until(ends)
                .boxed();
            let (grants, scope) = (log.grants.clone(), scope.clone());
            site_leases::until_handed_over(frames, grants, &ledger.grants, scope, encoding)
        }
    };
    Events {
        representation: Representation::whole(encoding),
        frames,
        to_convert: None,
    }
}

/// One that the labels do not select may have been selected at `since`.
fn missed(ledger: &Ledger, scope: &Scope, since: Version, encoding: Encoding) -> Vec<Frame> {
    let selected = select(ledger, scope);
    let within = ledger
        .covered()
        .filter(|it| site_leases::is_within(it.0, scope));
    let mut changed = Vec::from_iter(within.filter(|(_, record)| record.version > since));
    changed.sort_by_key(|(_, record)| record.version);
    Vec::from_iter(changed.into_iter().filter_map(|(key, record)| {
        let change = match (record.first_version > since, selected.contains_key(key)) {
            (true, true) => Change::Added,
            (true, false) => return None,
            (false, true) => Change::Modified,
            (false, false) => Change::Deleted,
        };
        Some(event(change, key, record, record.version, encoding))
    }))
}
