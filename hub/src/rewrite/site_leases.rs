//! In a list or a watch of the cloud's Leases, shows those that the site decides as it has them.

use futures::{StreamExt, TryStreamExt, future, stream};
use holdfast_wire::accept::Form;
use holdfast_wire::request::{ApiRequest, ListOptions, Scope};
use holdfast_wire::watch::Change;

use super::gathering;
use crate::answer::site_leases::{self, decided, select};
use crate::answer::{Content, Events, Frame, Refusal};
use crate::request::Request;
use crate::site_log::SiteLeases;

pub(super) fn wants(request: &Request) -> bool {
    (request.asks.resource_read()).is_some_and(site_leases::are_leases)
}

pub(super) async fn apply(
    log: &SiteLeases,
    request: &Request,
    content: Content,
) -> Result<Content, Refusal> {
    let (ApiRequest::List(scope, options) | ApiRequest::Watch(scope, options)) = &request.asks
    else {
        return Ok(content);
    };
    let grants = log.grants.borrow().clone();
    let is_mixed = !decided(&grants, scope).is_empty();
    match content {
        _ if site_leases::is_all_decided(&grants, scope) => Ok(content),
        Content::Events(mut events) if events.representation.form == Form::Whole => {
            if is_mixed {
                return Ok(Content::Events(merged(log, events, scope, options).await?));
            }
            let (changes, encoding) = (log.grants.clone(), events.representation.encoding);
            events.frames = site_leases::until_handed_over(
                events.frames,
                changes,
                &grants,
                scope.clone(),
                encoding,
            );
            Ok(Content::Events(events))
        }
        list if is_mixed => overlaid(log, list, scope, options).await,
        other => Ok(other),
    }
}

/// The site's are all on the first page.
async fn overlaid(
    log: &SiteLeases,
    list: Content,
    scope: &Scope,
    options: &ListOptions,
) -> Result<Content, Refusal> {
    let mut page = match gathering::gather(list, |_| false).await? {
        Ok(whole) if whole.page.head.type_meta.form() == Some(Form::Whole) => whole.page,
        Ok(of_metadata) => return Ok(of_metadata.into_content(false)),
        Err(content) => return Ok(content),
    };
    let ledger = site_leases::ledger(log).await?;
    page.members.retain(|it| !ledger.grants.cover(it.key()));
    if options.continue_token.is_none() {
        (page.members).extend(site_leases::members(&select(&ledger, scope), page.encoding));
        page.members.sort_by(|a, b| a.key().cmp(b.key()));
    }
    page.head.meta.remaining_item_count = None;
    Ok(Content::Page(page))
}

/// The cloud's version says nothing of what the client has of the site's, so it gets them all.
async fn merged(
    log: &SiteLeases,
    events: Events,
    scope: &Scope,
    options: &ListOptions,
) -> Result<Events, Refusal> {
    let (ledger, encoding) = (
        site_leases::ledger(log).await?,
        events.representation.encoding,
    );
    let is_listing = options.initial_events.unwrap_or(options.version.is_none());
    let change = if is_listing {
        Change::Added
    } else {
        Change::Modified
    };
    let present = select(&ledger, scope).into_iter();
    let present =
        present.map(move |(key, it)| site_leases::event(change, &key, &it, it.version, encoding));
    let (opened, current) = (ledger.clone(), log.ledger.clone());
    // A Lease that left the site between the client's list and this watch leaves with its copy.
    let of_cloud = events.frames.try_filter(move |frame| {
        future::ready(match frame {
            Frame::Event(notice) if opened.grants.cover(&notice.item.key) => {
                notice.change == Change::Deleted
                    && !current.borrow().records.contains_key(&notice.item.key)
            }
            _ => true,
        })
    });
    let of_site = site_leases::changes(log.ledger.clone(), &ledger, scope.clone(), encoding);
    let until_the_end = of_cloud.map(Some).chain(stream::iter([None]));
    let both = stream::select(until_the_end, of_site.map(|frame| Some(Ok(frame))));
    let both = both.scan((), |(), frame| future::ready(frame));
    let frames = stream::iter(present.map(Ok)).chain(both).boxed();
    let (changes, scope) = (log.grants.clone(), scope.clone());
    Ok(Events {
        frames: site_leases::until_handed_over(frames, changes, &ledger.grants, scope, encoding),
        ..events
    })
}
