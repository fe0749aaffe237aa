//! Lists that the API server broke off. It gives a request one minute, however thin the link.

use std::collections::VecDeque;

use holdfast_wire::request::Scope;
use parking_lot::Mutex;
use tower::BoxError;

use crate::cache::ViewKey;
use crate::request::Request;

const MOST_REMEMBERED: usize = 64;

#[derive(Default)]
pub(in crate::source) struct Overlong(Mutex<VecDeque<ViewKey>>);

impl Overlong {
    /// The body of the list for `key` has ended with `failure`.
    pub(super) fn note(&self, key: &ViewKey, failure: &BoxError) {
        let cause = (failure.source()).and_then(|cause| cause.downcast_ref::<h2::Error>());
        let mut keys = self.0.lock();
        if cause.is_some_and(|cause| cause.is_remote() && cause.is_reset()) && !keys.contains(key) {
            keys.push_front(key.clone());
            keys.truncate(MOST_REMEMBERED);
        }
    }

    /// The list's view, once, if this caller's last attempt at it was broken off.
    pub(in crate::source) fn take(&self, request: &Request, scope: &Scope) -> Option<ViewKey> {
        let (identity, mut keys) = (request.caller.identity()?, self.0.lock());
        let place = keys.iter().position(|key| {
            key.identity == identity
                && key.scope == *scope
                && request.accepted.contains(&key.representation)
        });
        keys.remove(place?)
    }
}
