//! The control loop: takes in what the watches see and, while leading, sends what is wanted.

use std::time::Duration;

use holdfast_core::Moment;
use holdfast_core::policy::pace::PASS;
use kube::Client;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Interval, MissedTickBehavior};

use crate::clock::Clock;
use crate::dispatch::Lane;
use crate::election::Leadership;
use crate::events::Recorder;
use crate::following::Relists;
use crate::model::{Model, Purpose};
use crate::notary::Notary;
use crate::reconcile::{self, Correction};
use crate::warnings;
use crate::watches::{self, Update};

/// After a pause this long, the times at which renewals are seen say nothing.
const STALL: Duration = Duration::from_secs(3);
/// Lists add to the load of an API server whose watches lag.
const BETWEEN_RELISTS: Duration = Duration::from_secs(60);

/// What the guard asks of the model.
pub enum Subject {
    /// Whether the controller vouches for this node.
    Node(String),
    /// Whether this pod is the last of its replicas that the cloud can reach.
    Pod(String),
}

pub type Question = (Subject, oneshot::Sender<bool>);

pub struct Engine {
    pub model: Model,
    pub renewals: Lane,
    pub corrections: Lane,
    pub relists: Relists,
    pub asker: mpsc::Sender<Question>,
    questions: mpsc::Receiver<Question>,
    next_relist: Moment,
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
        let (clock, relists) = (Clock::start(), Relists::default());
        let (asker, questions) = mpsc::channel(256);
        Self {
            model: Model::new(purpose),
            renewals: lane(leadership.or_vacant(), Duration::from_millis(500)),
            corrections: lane(leadership.clone(), Duration::from_secs(5)),
            clock,
            awake: clock.now(),
            updates: watches::start(client, &relists),
            relists,
            asker,
            questions,
            next_relist: clock.now(),
            passes,
            recorder: Recorder::start(client.clone()),
            notary: Notary::new(client.clone()),
            leadership,
        }
    }

    /// Hubs' certificates are to come from the authority that is kept in `namespace`.
    pub fn use_own_signer(&mut self, namespace: &str) {
        self.model.has_own_signer = true;
        self.notary.own_authority = Some(namespace.to_owned());
    }

    pub fn now(&self) -> Moment {
        self.clock.now()
    }

    /// Runs until the end of the next pass. Returns the objects that are not yet as wanted, or
    /// `None` if this replica does not lead or does not know the cluster yet.
    pub async fn pass(&mut self) -> Option<Vec<String>> {
        let now = loop {
            let (mut update, mut question) = (None, None);
            tokio::select! {
                biased;
                _ = self.passes.tick() => {}
                Some(it) = self.questions.recv() => question = Some(it),
                Some(it) = self.updates.recv() => update = Some(it),
            };
            let now = self.now();
            self.notice_trouble(now);
            match (update, question) {
                (Some(update), _) => self.model.handle(now, update),
                (_, Some((subject, reply))) => {
                    let answer = match subject {
                        Subject::Node(node) => self.model.judge.vouches_for(now, &node),
                        Subject::Pod(key) => crate::workloads::is_last_in_reach(&self.model, &key),
                    };
                    reply.send(answer).ok();
                }
                _ => break now,
            }
        };
        for outcome in self
            .renewals
            .collect()
            .into_iter()
            .chain(self.corrections.collect())
        {
            outcome.tell(&self.recorder);
        }
        // A renewal needs only its own node, pool and lease, so it waits for no list.
        if self.leadership.or_vacant().is_held() {
            for request in reconcile::renewals(&mut self.model, now) {
                self.renewals.offer(request);
            }
        } else {
            self.model.judge.handle_tick(now);
        }
        if !self.model.is_complete() || !self.leadership.is_held() {
            return None;
        }
        let refused = |name: fn(&str) -> Option<String>| {
            let refusals = self.corrections.refusals();
            refusals.filter_map(move |(object, words)| Some((name(object)?, words.to_owned())))
        };
        self.model.refused_pods = refused(reconcile::pod_at).collect();
        self.model.refused_nodes = refused(reconcile::node_at).collect();
        let mut objects = Vec::new();
        let notices = reconcile::notices(&self.model, |statement| self.notary.sign(statement));
        self.corrections.gives_way = self.model.judge.renewals_lag(now);
        let notices = notices.into_iter().map(Correction::Made);
        for correction in reconcile::corrections(&self.model, now).chain(notices) {
            match correction {
                Correction::Made(request) => {
                    objects.push(request.object.clone());
                    self.corrections.offer(request);
                }
                Correction::Planned(planned) => {
                    objects.push(planned.object());
                    let class = planned.class;
                    if self.corrections.has_room(class)
                        && let Some(request) = planned.into_request(&self.model)
                    {
                        self.corrections.offer_as(class, request);
                    }
                }
            }
        }
        if self.model.purpose == Purpose::Run {
            self.recorder
                .warn_once(warnings::standing(&self.model, now));
        }
        // However long this took, the watches get as long again.
        self.passes.reset();
        Some(objects)
    }

    fn notice_trouble(&mut self, now: Moment) {
        let news = self.leadership.take_news();
        if now.since(std::mem::replace(&mut self.awake, now)) > STALL || news.was_away {
            self.model.judge.handle_gap(now);
        }
        let is_blind = self.renewals.take_blindness() | self.corrections.take_blindness();
        if news.went_back || (is_blind && now >= self.next_relist) {
            tracing::warn!("the watches miss changes, as after a restore of etcd; listing again");
            self.next_relist = now + BETWEEN_RELISTS;
            self.relists.send_replace(());
        }
    }
}
