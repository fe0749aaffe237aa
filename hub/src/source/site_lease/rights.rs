//! What the API server would let a caller do to a site Lease. It is asked ahead, for every verb: a
//! candidate that has never led has never sent an update, and a spare has sent nothing.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use holdfast_wire::accept::Encoding;
use holdfast_wire::request::Target;
use http::{Method, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::access::Credential;
use crate::answer::{Refusal, site_leases};
use crate::body::Payload;
use crate::cache::{self, Cache, Identity, Outcome, Question, Right};
use crate::request::Request;
use crate::site_log::SiteLeases;
use crate::source::server::Server;
use crate::supervisor;
use crate::uplink::Uplink;

const PATH: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
/// Whoever may not get a Lease is no candidate for it, so that comes first.
const VERBS: [&str; 7] = [
    "get", "update", "create", "patch", "list", "watch", "delete",
];
const GRANT_LASTS: Duration = Duration::from_secs(60);
const DENIAL_LASTS: Duration = Duration::from_secs(2);
const ASK_AHEAD_EVERY: Duration = Duration::from_secs(300);
const LOOK_FOR_PODS_EVERY: Duration = Duration::from_secs(2);
/// After that the last answer stands, so that a bad link costs no holder its term.
const RECHECK_TIMEOUT: Duration = Duration::from_secs(1);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REFRESHES: usize = 256;

pub(in crate::source) struct Rights {
    server: Arc<Server>,
    cache: Arc<Cache>,
    uplink: watch::Receiver<Uplink>,
    refreshing: Mutex<HashSet<(Identity, String, String)>>,
}

impl Rights {
    pub(in crate::source) fn new(
        server: Arc<Server>,
        cache: Arc<Cache>,
        uplink: watch::Receiver<Uplink>,
    ) -> Self {
        Self {
            server,
            cache,
            uplink,
            refreshing: Mutex::default(),
        }
    }

    pub(super) async fn check(
        self: &Arc<Self>,
        request: &Request,
        verb: &str,
        target: &Target,
    ) -> Result<(), Refusal> {
        let (right, caller) = (right(verb, target), &request.caller);
        let identity = caller.reader().ok();
        let known = identity.and_then(|identity| self.recall(identity, &right));
        let lasts = |is_granted| {
            if is_granted {
                GRANT_LASTS
            } else {
                DENIAL_LASTS
            }
        };
        let is_fresh = known.is_some_and(|(is_granted, age)| age < lasts(is_granted));
        // The link may have failed while the other rights were being asked for.
        let is_unasked =
            |verb| identity.is_some_and(|it| self.recall(it, &self::right(verb, target)).is_none());
        let is_unfinished =
            verb == VERBS[0] && known.is_some_and(|it| it.0) && VERBS.into_iter().any(is_unasked);
        let mut answer = known.map(|(is_granted, _)| is_granted);
        if (!is_fresh || is_unfinished) && *self.uplink.borrow() == Uplink::Up {
            let time_limit = known.map_or(REVIEW_TIMEOUT, |_| RECHECK_TIMEOUT);
            let asking = self.refresh(request, &right, target, known.is_some());
            let asked = tokio::time::timeout(time_limit, asking).await;
            answer = asked.ok().flatten().or(answer);
        }
        let credentials = &self.cache.credentials;
        if matches!(caller.credential, Credential::Bearer(it) if credentials.holder(it).is_none()) {
            let words = "the API server has not accepted this token";
            return Err(Refusal::stated(StatusCode::UNAUTHORIZED, words));
        }
        match answer {
            Some(true) => Ok(()),
            Some(false) => {
                let who = identity.map_or("this caller".into(), |it| credentials.name_of(it));
                let (name, namespace) = (&target.name, &target.namespace);
                let words = format!("{who} may not {verb} the Lease {name:?} in {namespace:?}");
                Err(Refusal::stated(StatusCode::FORBIDDEN, words))
            }
            None => Err(caller.unavailable()),
        }
    }

    /// Asks for this right, and then, with nobody waiting, for the others.
    async fn refresh(
        self: &Arc<Self>,
        request: &Request,
        right: &Right,
        target: &Target,
        has_answer: bool,
    ) -> Option<bool> {
        let review = request.then_send(Method::POST, PATH, Encoding::Json.media_type())?;
        let identity = request.caller.identity();
        let subject = identity.map(|it| (it, target.namespace.clone(), target.name.clone()));
        let subject = subject.filter(|subject| {
            let mut refreshing = self.refreshing.lock();
            refreshing.len() < MAX_REFRESHES && refreshing.insert(subject.clone())
        });
        let Some(subject) = subject else {
            return match has_answer {
                true => None,
                false => self.review(&review, identity, right).await,
            };
        };
        let (rights, right, target) = (self.clone(), right.clone(), target.clone());
        let (answer, answered) = tokio::sync::oneshot::channel();
        supervisor::short_lived(async move {
            let is_granted = rights.review(&review, identity, &right).await;
            answer.send(is_granted).ok();
            match is_granted {
                Some(true) => drop(rights.ask_ahead(&review, subject.0, &target).await),
                Some(false) => rights.ask_again(&review, subject.0, &target).await,
                None => {}
            }
            rights.refreshing.lock().remove(&subject);
        });
        answered.await.ok()?
    }

    /// Asks ahead for this node's pods in each Namespace that has a site Lease.
    pub(in crate::source) async fn foresee(
        self: Arc<Self>,
        mut log: SiteLeases,
        mut settled_uplink: watch::Receiver<Uplink>,
    ) -> Option<()> {
        loop {
            log.grants.wait_for(|it| !it.is_empty()).await.ok()?;
            settled_uplink.wait_for(|it| *it == Uplink::Up).await.ok()?;
            let (grants, ledger) = (log.grants.borrow().clone(), log.ledger.borrow().clone());
            let keys = BTreeSet::from_iter(grants.leases.keys().chain(ledger.records.keys()));
            for (identity, namespace) in self.cache.credentials.own_accounts() {
                let names = keys.iter().filter_map(|key| key.split_once('/'));
                let names = Vec::from_iter(names.filter(|it| it.0 == namespace).map(|it| it.1));
                if grants.namespaces.contains_key(&namespace) || !names.is_empty() {
                    self.foresee_for(identity, namespace, &names).await;
                }
            }
            tokio::time::sleep(LOOK_FOR_PODS_EVERY).await;
        }
    }

    async fn foresee_for(
        &self,
        identity: Identity,
        namespace: String,
        names: &[&str],
    ) -> Option<()> {
        let request = Request::of_hub_with(&self.cache.credentials.latest_token_of(identity)?)?;
        let review = request.then_send(Method::POST, PATH, Encoding::Json.media_type())?;
        let mut target = Target {
            namespace,
            ..Target::nowhere()
        };
        if self.ask_ahead(&review, identity, &target).await? {
            return Some(());
        }
        for name in names {
            target.name = (*name).to_owned();
            self.ask_ahead(&review, identity, &target).await?;
        }
        Some(())
    }

    /// Says whether it may get and update.
    async fn ask_ahead(
        &self,
        review: &Request,
        identity: Identity,
        target: &Target,
    ) -> Option<bool> {
        let mut may_lead = true;
        for verb in VERBS {
            let right = right(verb, target);
            let is_granted = match self.recall(identity, &right) {
                Some((is_granted, age)) if age < ASK_AHEAD_EVERY => is_granted,
                _ => self.review(review, Some(identity), &right).await?,
            };
            may_lead &= is_granted || !VERBS[..2].contains(&verb);
            if verb == VERBS[0] && !is_granted {
                break;
            }
        }
        Some(may_lead)
    }

    /// Where one right has gone, the others may have too.
    async fn ask_again(&self, review: &Request, identity: Identity, target: &Target) {
        for right in VERBS.map(|verb| right(verb, target)) {
            if self.recall(identity, &right).is_some_and(|it| it.0) {
                self.review(review, Some(identity), &right).await;
            }
        }
    }

    /// Asks for every name first, so that a caller with many Leases needs few answers kept.
    async fn review(&self, request: &Request, of: Option<Identity>, right: &Right) -> Option<bool> {
        let for_all = for_all_names(right);
        let is_refused = |identity| {
            (self.recall(identity, &for_all))
                .is_some_and(|(is_granted, age)| !is_granted && age < ASK_AHEAD_EVERY)
        };
        if for_all != *right
            && !of.is_some_and(is_refused)
            && self.ask(request, of, &for_all).await?
        {
            return Some(true);
        }
        self.ask(request, of, right).await
    }

    async fn ask(&self, request: &Request, of: Option<Identity>, right: &Right) -> Option<bool> {
        let attributes = json!({
            "group": "coordination.k8s.io", "version": "v1", "resource": right.resource.plural,
            "verb": right.verb, "namespace": right.namespace, "name": right.name,
        });
        let body = json!({"spec": {"resourceAttributes": attributes}}).to_string();
        let fetching = self.server.fetch(request, Payload::Whole(body.into()));
        let fetched = tokio::time::timeout(REVIEW_TIMEOUT, fetching)
            .await
            .ok()??;
        if of.is_none() && fetched.reply.status() == StatusCode::FORBIDDEN {
            return Some(false);
        }
        let review: Value = serde_json::from_slice(fetched.success()?.1).ok()?;
        let is_granted = review["status"]["allowed"].as_bool()?;
        if let Some(identity) = of {
            let outcome = Outcome::Review {
                is_granted,
                token: None,
                expires: None,
            };
            let (nothing, now) = ((Encoding::Json, &[][..]), Timestamp::now());
            (self.cache.documents).remember(identity, question(right), outcome, nothing, now);
        }
        Some(is_granted)
    }

    /// The last answer and its age. What is granted for every name is granted for this one.
    fn recall(&self, identity: Identity, right: &Right) -> Option<(bool, Duration)> {
        let recall = |right: &Right| {
            let recalled = self.cache.documents.recall(identity, &question(right))?;
            let is_granted = matches!(
                recalled.exchange.outcome,
                Outcome::Review {
                    is_granted: true,
                    ..
                }
            );
            Some((is_granted, cache::age(recalled.confirmed)))
        };
        let answers = [
            recall(right),
            recall(&for_all_names(right)).filter(|it| it.0),
        ];
        answers.into_iter().flatten().min_by_key(|(_, age)| *age)
    }
}

fn right(verb: &str, target: &Target) -> Right {
    let name = Some(target.name.clone()).filter(|_| verb != "create");
    Right {
        verb: verb.to_owned(),
        resource: site_leases::resource(),
        subresource: String::new(),
        namespace: target.namespace.clone(),
        name: name.unwrap_or_default(),
    }
}

fn for_all_names(right: &Right) -> Right {
    Right {
        name: String::new(),
        ..right.clone()
    }
}

fn question(right: &Right) -> Question {
    Question {
        right: right.clone(),
        detail: "at the site".into(),
    }
}
