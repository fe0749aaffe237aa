//! What the API server last said to a request that fills no view: a review, a pod's own request
//! for a token, a write, a refused get. Each is kept for its own caller alone.

use std::collections::HashSet;

use holdfast_wire::accept::Encoding;
use holdfast_wire::request::Resource;
use jiff::Timestamp;

use super::documents::{Document, Documents};
use super::identity::Identity;
use super::question::{Exchange, Outcome, Question, Right};
use super::starts::Starts;
use super::table::{Rows, WithBody};
use super::token::Bearer;
use crate::store::{Change, Digest, Label};

/// Of one identity, about one resource.
const MAX_EXCHANGES: usize = 256;
const KEEP_ANSWERS_HOURS: i64 = 7 * 24;
/// Only those of a start matter, and a busy writer makes many others.
const KEEP_OTHERS_HOURS: i64 = 24;

pub(crate) struct FoundExchange {
    pub(crate) exchange: Exchange,
    pub(crate) body: Vec<u8>,
    pub(crate) confirmed: Timestamp,
}

impl Documents {
    pub(crate) fn remember(
        &self,
        identity: Identity,
        question: Question,
        outcome: Outcome,
        (encoding, body): (Encoding, &[u8]),
        now: Timestamp,
    ) {
        let id = Digest::of_value(&(identity, &question));
        let content = Digest::of_value(&(&outcome, Digest::of(body)));
        let old = self
            .kept
            .lock()
            .get(&id)
            .map(|old| (old.fields.clone(), old.body.clone()));
        let first = old.as_ref().and_then(|(old, _)| old.exchange.as_ref());
        let first = first.map_or(now, |old| old.first);
        let same = old.filter(|(old, _)| old.content == content);
        // A repeat goes to the disk with the next change.
        let is_news = same.is_none();
        let body = same
            .map(|(_, body)| body)
            .or_else(|| self.store.pack(Label::Id(id), body));
        let Some(body) = body else { return };
        let owner = Some((identity, question.right.resource.clone()));
        let exchange = Some(Box::new(Exchange {
            question,
            outcome,
            encoding,
            first,
        }));
        let mut kept = self.kept.lock();
        if !kept.contains_key(&id) {
            least_needed(&kept, &owner).and_then(|doomed| kept.remove(&doomed));
        }
        let fields = Document {
            owner,
            content,
            confirmed: now,
            exchange,
        };
        kept.insert(id, WithBody { fields, body });
        if is_news {
            self.make_room(&mut kept);
            self.store.note(Change::ordinary(identity, id));
        }
    }

    pub(crate) fn recall(&self, identity: Identity, question: &Question) -> Option<FoundExchange> {
        let id = Digest::of_value(&(identity, question));
        let (fields, body) =
            (self.kept.lock().get(&id)).map(|it| (it.fields.clone(), it.body.clone()))?;
        Some(FoundExchange {
            exchange: *fields.exchange?,
            body: body.open()?,
            confirmed: fields.confirmed,
        })
    }

    /// Each with its caller, and when it was last asked.
    pub(crate) fn exchanges(&self) -> Vec<(Identity, Exchange, Timestamp)> {
        let kept = self.kept.lock();
        let each = kept.values().filter_map(|WithBody { fields, .. }| {
            Some((
                fields.reader()?,
                *fields.exchange.clone()?,
                fields.confirmed,
            ))
        });
        each.collect()
    }

    /// The API server has refused `identity` this right.
    pub(crate) fn withdraw(&self, identity: Identity, right: &Right) {
        (self.credentials).deny(super::denials::Denial::Reads(
            identity,
            Some(&right.resource),
        ));
        self.forget_exchanges(|caller, exchange, _| {
            caller == identity && exchange.question.right == *right && exchange.outcome.is_allowed()
        });
    }

    /// Call only online. Returns the tokens that would be handed out again.
    pub(crate) fn expire_reviews(&self, now: Timestamp) -> HashSet<Bearer> {
        let mut repeatable = HashSet::new();
        self.forget_exchanges(|_, exchange, _| match exchange.outcome {
            Outcome::Review { expires, .. } => expires.is_some_and(|end| end < now),
            Outcome::Token(token) => {
                repeatable.extend(token);
                false
            }
            _ => false,
        });
        repeatable
    }

    pub(super) fn collect_exchanges(
        &self,
        known: &HashSet<Identity>,
        starts: &Starts,
        now: Timestamp,
    ) {
        self.forget_exchanges(|caller, exchange, last| {
            let hours = match exchange.outcome {
                Outcome::Review { .. } | Outcome::Token(_) => KEEP_ANSWERS_HOURS,
                _ => KEEP_OTHERS_HOURS,
            };
            let is_idle = now.duration_since(last).as_hours() >= hours;
            !known.contains(&caller) || (is_idle && !starts.may_need(caller, exchange.first, last))
        });
    }

    fn forget_exchanges(&self, mut is_doomed: impl FnMut(Identity, &Exchange, Timestamp) -> bool) {
        let any = self.kept.lock().remove_where(|_, WithBody { fields, .. }| {
            let found = fields.reader().zip(fields.exchange.as_ref());
            found.is_some_and(|(caller, exchange)| is_doomed(caller, exchange, fields.confirmed))
        });
        if any {
            self.store.note(Change::vital("exchanges"));
        }
    }
}

/// What makes way if `owner` has its fill. Of reviews that is a denial, which anybody who reaches
/// the kubelet can cause, or else the oldest. Of the rest it is the newest: a start comes first.
fn least_needed(
    kept: &Rows<WithBody<Document>>,
    owner: &Option<(Identity, Resource)>,
) -> Option<Digest> {
    let own = kept.iter().filter(|(_, it)| it.fields.owner == *owner);
    let own = Vec::from_iter(
        own.filter_map(|(id, it)| Some((id, it.fields.exchange.as_ref()?, it.fields.confirmed))),
    );
    let least = own
        .iter()
        .min_by_key(|(_, exchange, last)| match exchange.outcome {
            Outcome::Review { is_granted, .. } => (is_granted, last.as_nanosecond()),
            _ => (true, -exchange.first.as_nanosecond()),
        });
    least
        .filter(|_| own.len() >= MAX_EXCHANGES)
        .map(|(id, ..)| **id)
}
