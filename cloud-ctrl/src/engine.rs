//! The control loop: takes in what the watches see and, while leading, sends what is wanted.

use std::time::Duration;

use holdfast_core::Moment;
use holdfast_core::policy::pace::PASS;
use kube::Client;
use tokio::sync::mpsc;
use tokio::time::{Interval, MissedTickBehavior};

use crate::clock::Clock;
use crate::dispatch::Lane;
use crate::election::Leadership;
use crate::events::Recorder;
use crate::model::{Model, Purpose};
use crate::notary::Notary;
use crate::reconcile::{self, Outcome};
use crate::watches::{self, Update};

/// After a pause this long, the times at which renewals are seen say nothing.
const STALL: Duration = Duration::from_secs(3);

pub struct Engine {
    pub model: Model,
    pub renewals: Lane,
    pub corrections: Lane,
    clock: Clock,
    awake: Moment,
    updates: mpsc::Receiver<Update>,
    passes: Interval,
    leadership: Leadership,
    recorder: Recorder,
    notary: Notary,
}

impl Engine {
    pub fn start(client: &Client, purpose: Purpose, leadership: Leadership) -> Self {
        let lane = |leadership, max_backoff| Lane::new(client.clone(), leadership, max_backoff);
        let mut passes = tokio::time::interval(PASS);
        passes.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let clock = Clock::start();
        Self {
            model: Model::new(purpose),
            renewals: lane(leadership.or_vacant(), Duration::from_millis(500)),
            corrections: lane(leadership.clone(), Duration::from_secs(5)),
            clock,
            awake: clock.now(),
            updates: watches::start(client),
            passes,
            recorder: Recorder::start(client.clone()),
            notary: Notary::new(client.clone()),
            leadership,
        }
    }

    pub fn now(&self) -> Moment {
        self.clock.now()
    }

    /// Runs until the end of the next pass. Returns the objects that are not yet as wanted, or
    /// `None` if this replica does not lead or does not know the cluster yet.
    pub async fn pass(&mut self) -> Option<Vec<String>> {
        let now = loop {
            let update = tokio::select! {
                biased;
                _ = self.passes.tick() => None,
                Some(update) = self.updates.recv() => Some(update),
            };
            let now = self.now();
            if now.since(std::mem::replace(&mut self.awake, now)) > STALL {
                self.model.judge.handle_gap(now);
            }
            match update {
                Some(update) => self.model.handle(now, update),
                None => break now,
            }
        };
        for outcome in self
            .renewals
            .collect()
            .into_iter()
            .chain(self.corrections.collect())
        {
            match outcome {
                Outcome::Event(note) => self.recorder.record(note),
                Outcome::Log(line) => tracing::info!("{line}"),
            }
        }
        if !self.model.is_complete() || !self.leadership.or_vacant().is_held() {
            return None;
        }
        for request in reconcile::renewals(&mut self.model, now) {
            self.renewals.offer(request);
        }
        if !self.leadership.is_held() {
            return None;
        }
        let mut objects = Vec::new();
        let notices = reconcile::notices(&self.model, |statement| self.notary.sign(statement));
        for request in reconcile::corrections(&self.model, now).chain(notices) {
            objects.push(request.object.clone());
            self.corrections.offer(request);
        }
        if self.model.purpose == Purpose::Run {
            self.recorder.warn_of_mistakes(&self.model);
        }
        // However long this took, the watches get as long again.
        self.passes.reset();
        Some(objects)
    }
}
