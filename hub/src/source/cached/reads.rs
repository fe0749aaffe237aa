//! Gets, lists, and the beginnings of watches.

use std::sync::Arc;

use holdfast_wire::accept::Representation;
use holdfast_wire::request::{ListOptions, Scope, Target};
use holdfast_wire::{Version, convert, object};
use http::StatusCode;
use jiff::Timestamp;

use super::continuation::Continuation;
use super::selection;
use crate::answer::{Answer, Content, Item, Page, Refusal, Single};
use crate::cache::{Documents, Listing, Lookup, Views};
use crate::request::Request;
use crate::source::documents;

pub(in crate::source) struct Cached {
    views: Arc<Views>,
    documents: Arc<Documents>,
}

/// What a watch that is opened offline begins with.
pub(in crate::source) struct Opening {
    /// What its client is sent, now and once the API server is back.
    pub(in crate::source) representation: Representation,
    pub(in crate::source) version: Version,
    pub(in crate::source) confirmed: Timestamp,
    /// The present objects, if the client asks for them.
    pub(in crate::source) objects: Option<Page>,
}

impl Cached {
    pub(in crate::source) fn new(views: Arc<Views>, documents: Arc<Documents>) -> Self {
        Self { views, documents }
    }

    pub(in crate::source) fn get(
        &self,
        request: &Request,
        target: &Target,
    ) -> Result<Answer, Refusal> {
        let (identity, accepted) = (request.caller.reader()?, &request.accepted);
        let either = [&accepted[..], &selection::convertible(accepted)].concat();
        let lookup = match self.views.get(identity, target, &either) {
            Lookup::Found { type_meta, .. } if !convert::supports(&type_meta) => {
                self.views.get(identity, target, accepted)
            }
            lookup => lookup,
        };
        let confirmed = match lookup {
            Lookup::Found { confirmed, .. } | Lookup::Absent { confirmed } => Some(confirmed),
            Lookup::Unknown => None,
        };
        let owner = (identity, &target.resource);
        if let Some(table) = documents::table(&self.documents, request, owner, confirmed) {
            return Ok(table);
        }
        match lookup {
            Lookup::Found {
                encoding,
                type_meta,
                object,
                confirmed,
            } => {
                let key = object::key(&target.namespace, &target.name);
                let single = Single {
                    item: Item::open(key, encoding, &object).ok_or(Refusal::NotCached)?,
                    type_meta,
                    verbatim: None,
                };
                Ok(Answer::from_cache(confirmed, Content::Object(single)))
            }
            Lookup::Absent { confirmed } => {
                let absence = Answer::json(confirmed, &Refusal::not_found(target));
                Ok(absence.with_status(StatusCode::NOT_FOUND))
            }
            Lookup::Unknown => Err(Refusal::NotCached),
        }
    }

    pub(in crate::source) fn has_list(
        &self,
        request: &Request,
        scope: &Scope,
        options: &ListOptions,
    ) -> bool {
        let listing = self.listing(request, scope, options, None);
        listing.is_ok_and(|listing| listing.is_some_and(|it| satisfies(&it, options)))
    }

    pub(in crate::source) async fn list(
        &self,
        request: &Request,
        scope: &Scope,
        options: &ListOptions,
    ) -> Result<Answer, Refusal> {
        let owner = (request.caller.reader()?, &scope.resource);
        let place = options.continue_token.as_deref().map(Continuation::parse);
        let mut turn = request.caller.turn().await;
        let listing = self.listing(
            request,
            scope,
            options,
            place.as_ref().and_then(Option::as_ref),
        )?;
        let confirmed = listing.as_ref().map(|listing| listing.confirmed);
        if let Some(table) = documents::table(&self.documents, request, owner, confirmed) {
            return Ok(table);
        }
        let listing = listing.ok_or(Refusal::NotCached)?;
        if place.is_some_and(|place| place.is_none_or(|place| place.version != listing.version)) {
            return Err(Refusal::PageExpired);
        }
        if !satisfies(&listing, options) {
            return Err(Refusal::NotCached);
        }
        let confirmed = listing.confirmed;
        let page = selection::page(listing, options.limit, &mut turn).await;
        let page = page.ok_or(Refusal::NotCached)?;
        Ok(Answer::from_cache(confirmed, Content::Page(page)))
    }

    pub(in crate::source) async fn opening(
        &self,
        request: &Request,
        scope: &Scope,
        options: &ListOptions,
    ) -> Result<Opening, Refusal> {
        let mut turn = request.caller.turn().await;
        let listing = self.listing(request, scope, options, None)?;
        let listing = listing.ok_or(Refusal::NotCached)?;
        let (held, mut accepted) = (listing.representation, request.accepted.iter().copied());
        let representation = (accepted.clone().find(|accepted| *accepted == held))
            .or_else(|| accepted.find(|accepted| accepted.form == held.form));
        let mut opening = Opening {
            representation: representation.ok_or(Refusal::NotCached)?,
            version: listing.version,
            confirmed: listing.confirmed,
            objects: None,
        };
        if !options.initial_events.unwrap_or(options.version.is_none()) {
            opening.version = options.version.unwrap_or(listing.version);
            return Ok(opening);
        }
        if options.version > Some(listing.version) {
            return Err(Refusal::NotCached);
        }
        let objects = selection::page(listing, None, &mut turn).await;
        opening.objects = Some(objects.ok_or(Refusal::NotCached)?);
        Ok(opening)
    }

    fn listing(
        &self,
        request: &Request,
        scope: &Scope,
        options: &ListOptions,
        place: Option<&Continuation>,
    ) -> Result<Option<Listing>, Refusal> {
        Ok(selection::listing(
            &self.views,
            (request.caller.reader()?, scope),
            &request.accepted,
            place.map(|place| place.last_key.as_str()),
            place.map(|place| place.version).or(options.version),
        ))
    }
}

fn satisfies(listing: &Listing, options: &ListOptions) -> bool {
    options.version.is_none_or(|asked| match options.exact {
        true => asked == listing.version,
        false => asked <= listing.version,
    })
}
