//! Chooses the view that answers a list, and the members of it that are wanted.

use holdfast_wire::accept::{Form, Representation};
use holdfast_wire::convert;
use holdfast_wire::list::{ListHead, ListMeta};
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::Scope;

use super::continuation::Continuation;
use crate::access::Turn;
use crate::answer::{Member, Page};
use crate::cache::{Identity, Listing, Views};

/// What a client does not accept, but can be given once it is converted.
pub(super) fn convertible(accepted: &[Representation]) -> Vec<Representation> {
    let of_objects = |it: &&Representation| matches!(it.form, Form::Whole | Form::Metadata);
    let others = accepted.iter().filter(of_objects).map(|it| Representation {
        encoding: it.encoding.other(),
        ..*it
    });
    others.filter(|other| !accepted.contains(other)).collect()
}

/// A conversion may lose fields, so a view in the other encoding wins only if it knows more.
pub(super) fn listing(
    views: &Views,
    (identity, scope): (Identity, &Scope),
    accepted: &[Representation],
    after: Option<&str>,
    not_before: Option<holdfast_wire::Version>,
) -> Option<Listing> {
    let native = views.list(identity, scope, accepted, after);
    let other = views.list(identity, scope, &convertible(accepted), after);
    let other = other.filter(|other| convert::supports(&other.type_meta));
    let (native, other) = match (native, other) {
        (Some(native), Some(other)) => (native, other),
        (native, other) => return native.or(other),
    };
    let versions = |listing: &Listing| {
        let members = listing.members();
        Vec::from_iter(members.map(|(_, object)| object.version()))
    };
    let knows_more = other.version > native.version
        && (not_before > Some(native.version) || versions(&other) != versions(&native));
    Some(if knows_more { other } else { native })
}

/// The first `limit` members that the request selects. `None` if one cannot be read, since a list
/// with a hole would be a lie.
pub(super) async fn page(
    listing: Listing,
    limit: Option<usize>,
    turn: &mut Turn<'_>,
) -> Option<Page> {
    let (mut members, mut continue_token) = (Vec::<Member>::new(), String::new());
    for (key, stored) in listing.members() {
        if listing.needs_narrowing() {
            turn.worked_on(stored.length()).await;
        }
        if !listing.selects(stored)? {
            continue;
        }
        if limit == Some(members.len()) {
            let (version, last_key) = (listing.version, members.last()?.key().to_owned());
            continue_token = Continuation { version, last_key }.token();
            break;
        }
        members.push(Member::Stored(key.clone(), stored.clone()));
    }
    let head = ListHead {
        type_meta: TypeMeta {
            kind: format!("{}List", listing.type_meta.kind),
            ..listing.type_meta
        },
        meta: ListMeta {
            resource_version: listing.version.to_string(),
            continue_token,
            remaining_item_count: None,
        },
    };
    Some(Page {
        head,
        encoding: listing.representation.encoding,
        members,
    })
}
