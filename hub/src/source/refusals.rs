//! Makes the API server's refusals count offline too.
//!
//! A 403 may be the only sign that a caller has lost its rights, and it names one request. So the
//! hub then asks about everything else that the caller has in the cache.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use holdfast_wire::request::ApiRequest;
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::server::Server;
use crate::body::Payload;
use crate::cache::{Documents, Identity, Right, Source, ViewKey, Views};
use crate::request::Request;

const REVIEW_PATH: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
/// A client that lacks a right asks again every few seconds, and that is no news.
const REPEATS_FOR: Duration = Duration::from_mins(10);
const MAX_REMEMBERED: usize = 1024;
/// In each of the two rounds of one check. A view that is not asked about is dropped.
const MAX_REVIEWS: usize = 128;

pub(super) struct Refusals {
    server: Arc<Server>,
    views: Arc<Views>,
    documents: Arc<Documents>,
    hasher: RandomState,
    /// When each identity's rights were last checked because of each request.
    checked: Mutex<HashMap<u64, Instant>>,
}

impl Refusals {
    pub(super) fn new(server: Arc<Server>, views: Arc<Views>, documents: Arc<Documents>) -> Self {
        Self {
            server,
            views,
            documents,
            hasher: RandomState::new(),
            checked: Mutex::default(),
        }
    }

    /// Call with each request that got 403, before its client learns of that.
    pub(super) async fn heed(&self, request: &Request) {
        let Some(identity) = request.caller.identity() else {
            return;
        };
        // To get, to list and to watch are three rights. A view that was filled under another one
        // than the refused is only in doubt, and its review decides.
        let disproved: &[Source] = match &request.asks {
            _ if identity == Identity::Node => &[Source::Get, Source::List],
            ApiRequest::Get(_) => &[Source::Get],
            ApiRequest::List(..) => &[Source::List],
            _ => &[],
        };
        let doubted = match &request.asks {
            ApiRequest::Get(target) => self.views.forbid(identity, &target.scope(), disproved),
            ApiRequest::List(scope, _) | ApiRequest::Watch(scope, _) => {
                self.views.forbid(identity, scope, disproved)
            }
            _ => Vec::new(),
        };
        // The node's rights come and go with each pod, and its views are checked as they fall idle.
        if identity == Identity::Node || (!self.is_news(identity, request) && doubted.is_empty()) {
            return;
        }
        self.documents.forget_tables(identity, None);
        let mut keys = self.views.keys_of(identity);
        for by_name in [false, true] {
            keys = self.not_allowed(request, keys, by_name, &doubted).await;
        }
        for key in &keys {
            self.views.remove_view(key);
        }
        self.check_exchanges(request, identity).await;
    }

    async fn check_exchanges(&self, caller: &Request, identity: Identity) {
        let exchanges = self.documents.exchanges().into_iter();
        let own =
            exchanges.filter(|(of, exchange, _)| *of == identity && exchange.outcome.is_allowed());
        let rights = Vec::from_iter(BTreeSet::from_iter(own.map(|(_, it, _)| it.question.right)));
        let reviews = rights
            .iter()
            .take(MAX_REVIEWS)
            .map(|right| self.review(caller, right));
        let verdicts = join_all(reviews)
            .await
            .into_iter()
            .chain(std::iter::repeat(Some(false)));
        for (right, _) in rights
            .iter()
            .zip(verdicts)
            .filter(|(_, verdict)| *verdict == Some(false))
        {
            self.documents.withdraw(identity, right);
        }
    }

    fn is_news(&self, identity: Identity, request: &Request) -> bool {
        let head = &request.head;
        let id = (self.hasher).hash_one((identity, &head.method, head.uri.path()));
        let mut checked = self.checked.lock();
        if (checked.get(&id)).is_some_and(|then| then.elapsed() < REPEATS_FOR) {
            return false;
        }
        if checked.len() >= MAX_REMEMBERED {
            checked.clear();
        }
        checked.insert(id, Instant::now());
        true
    }

    /// Those of `keys` that the API server does not allow. Where it gives no verdict, only the
    /// `doubted` count: a link that fails just now must not empty the cache.
    async fn not_allowed(
        &self,
        caller: &Request,
        keys: Vec<ViewKey>,
        by_name: bool,
        doubted: &[ViewKey],
    ) -> Vec<ViewKey> {
        let (mut rights, mut left) = (BTreeMap::<Right, Vec<ViewKey>>::new(), Vec::new());
        for key in keys {
            let name = key.scope.name().filter(|_| by_name).unwrap_or_default();
            let right = Right {
                verb: if key.source == Source::Get {
                    "get"
                } else {
                    "list"
                }
                .to_owned(),
                subresource: String::new(),
                resource: key.scope.resource.clone(),
                namespace: key.scope.namespace.clone(),
                name: name.to_owned(),
            };
            let has_room = rights.len() < MAX_REVIEWS || rights.contains_key(&right);
            match has_room && !(by_name && right.name.is_empty()) {
                true => rights.entry(right).or_default().push(key),
                false => left.push(key),
            }
        }
        let verdicts = join_all(rights.keys().map(|right| self.review(caller, right))).await;
        for (keys, verdict) in rights.into_values().zip(verdicts) {
            let is_refused = |key: &ViewKey| verdict.map_or(doubted.contains(key), |yes| !yes);
            left.extend(keys.into_iter().filter(is_refused));
        }
        left
    }

    async fn review(&self, caller: &Request, right: &Right) -> Option<bool> {
        let api_version = &right.resource.api_version;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        // The authorizer is not told the name of an object that is being created.
        let is_new = right.verb == "create" && right.subresource.is_empty();
        let review = json!({"spec": {"resourceAttributes": {
            "verb": right.verb, "subresource": right.subresource,
            "group": group, "version": version, "resource": right.resource.plural,
            "namespace": right.namespace, "name": if is_new { "" } else { &right.name },
        }}});
        let request = caller.then_send(Method::POST, REVIEW_PATH, "application/json")?;
        let payload = Payload::Whole(review.to_string().into());
        let fetched = self.server.fetch(&request, payload).await?;
        let review: Value = serde_json::from_slice(fetched.success()?.1).ok()?;
        Some(review["status"]["allowed"] == true)
    }
}
