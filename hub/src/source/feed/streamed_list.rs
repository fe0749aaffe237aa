//! Fetches a list as a watch, to which the API server gives as long as a thin link needs.

use holdfast_wire::request::ListOptions;

use super::follower::Follower;
use crate::answer::Notice;
use crate::cache::ViewKey;
use crate::message;
use crate::request::Request;
use crate::source::live::Live;
use crate::source::watching::{Piece, UpstreamWatch};

const AS_A_WATCH: &str = "&watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan\
    &allowWatchBookmarks=true&timeoutSeconds=3600";

/// Fills the view as the caller, with what the cluster holds now. `None` if that fails, as it does
/// on a server without streaming lists.
pub(in crate::source) async fn fill_by_watch(
    live: &Live,
    caller: &Request,
    key: &ViewKey,
) -> Option<()> {
    let target = key.scope.list_target() + AS_A_WATCH;
    let request = caller.then_get(&target, &key.representation.accept(false))?;
    let reply = live.read(&request, || false).await?;
    let expected = (request.expected(&reply)).filter(|it| *it == key.representation)?;
    let inflater = message::inflater(reply.headers())?;
    let mut upstream = UpstreamWatch::new(reply.into_body(), inflater, expected.encoding);
    let options = ListOptions {
        initial_events: Some(true),
        ..ListOptions::default()
    };
    let (objects, views) = (live.objects.clone(), live.views.clone());
    let mut follower = Follower::new(objects, views, Some(key.clone()), &options);
    while follower.is_listing() {
        let Piece::Whole(frame) = upstream.next().await?.ok()? else {
            return None;
        };
        follower.follow(&Notice::read(expected.encoding, &frame)?);
    }
    live.views.attach(key, follower.position()?).map(drop)
}
