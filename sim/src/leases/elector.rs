//! A candidate for a Lease, which behaves as client-go's does. Drills use it too.

use std::time::Duration;

use super::history::{Call, Outcome, Sighting};

/// It times a rival's term by its own clock, from when it saw the record change.
#[derive(Clone, Debug)]
pub struct Elector {
    name: String,
    duration: Duration,
    /// The record, and since when it has been so.
    observed: Option<(Option<Sighting>, Duration)>,
    is_fresh: bool,
}

impl Elector {
    /// A candidate that has seen nothing yet.
    pub fn new(name: String, duration: Duration) -> Self {
        Self {
            name,
            duration,
            observed: None,
            is_fresh: false,
        }
    }

    /// What to ask now. `renewed` is the time to write.
    pub fn next(&self, now: Duration, renewed: String) -> Call {
        match &self.observed {
            Some((lease, _)) if self.is_fresh && self.may_take(now) => {
                Call::Take(lease.as_ref().map(|it| it.version), renewed)
            }
            _ => Call::Read,
        }
    }

    /// Takes an answer in, and says whether to ask again at once.
    pub fn handle(&mut self, now: Duration, call: &Call, outcome: &Outcome) -> bool {
        let Outcome::Shown(shown) = outcome else {
            self.is_fresh = false;
            return *outcome == Outcome::Conflict;
        };
        let content = |it: &Option<Sighting>| it.clone().map(|it| (it.holder, it.renewed));
        let unchanged = self
            .observed
            .take()
            .filter(|it| content(&it.0) == content(shown));
        self.observed = Some((shown.clone(), unchanged.map_or(now, |it| it.1)));
        self.is_fresh = self.may_take(now);
        self.is_fresh && *call == Call::Read
    }

    fn may_take(&self, now: Duration) -> bool {
        self.observed.as_ref().is_some_and(|(lease, since)| {
            let is_free = |it: &Sighting| it.holder.is_empty() || it.holder == self.name;
            lease.as_ref().is_none_or(is_free) || now >= *since + self.duration
        })
    }
}
