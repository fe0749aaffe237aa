//! The bearer tokens that the hub knows to be genuine, and those that it can hand out again.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use holdfast_wire::object::Object;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Identity;
use super::seal::Digest;
use super::state::State;
use super::view::{Source, ViewKey};

/// Tokens that live for a year are rotated within the hour, so each holder keeps only its latest.
const MAX_TOKENS_PER_HOLDER: usize = 16;
const MAX_TOKENS: usize = 8192;
const MAX_GRANTS: usize = 4096;

/// A token as a caller presents it. What it claims is not believed until the API server accepts it.
#[derive(Clone, Debug)]
pub(crate) struct Bearer {
    digest: Digest,
    identity: Identity,
    expires: Option<Timestamp>,
    pod_uid: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Token {
    pub(super) identity: Identity,
    expires: Option<Timestamp>,
    pub(super) pod_uid: Option<String>,
    /// Whether this node's kubelet asked for it, so that its pod is one of this node's.
    issued_here: bool,
    learned: Timestamp,
}

/// What the kubelet asks for in a `TokenRequest`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct TokenSpec {
    pub(crate) namespace: String,
    pub(crate) account: String,
    pub(crate) audiences: Vec<String>,
    pub(crate) seconds: u64,
    pub(crate) pod_name: String,
    pub(crate) pod_uid: String,
}

/// The latest token that the API server issued for one [`TokenSpec`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) token: String,
    pub(crate) expires: Timestamp,
    pub(crate) issued: Timestamp,
    pub(super) pod_uid: String,
}

impl Bearer {
    pub(crate) fn new(token: &str) -> Self {
        let digest = Digest::of(token.as_bytes());
        let claims = claims(token).unwrap_or_default();
        let kubernetes = &claims["kubernetes.io"];
        let account = kubernetes["serviceaccount"]["uid"].as_str();
        Self {
            digest,
            identity: Identity::Account(account.map_or(digest, |uid| {
                Digest::of_value(&(&claims["iss"], &claims["sub"], uid))
            })),
            expires: claims["exp"]
                .as_i64()
                .and_then(|second| Timestamp::from_second(second).ok()),
            pod_uid: kubernetes["pod"]["uid"].as_str().map(str::to_owned),
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        self.identity
    }
}

fn claims(token: &str) -> Option<serde_json::Value> {
    let parts: Vec<Vec<u8>> = token
        .split('.')
        .map(|part| URL_SAFE_NO_PAD.decode(part).ok())
        .collect::<Option<_>>()?;
    let [_header, payload, _signature] = parts.as_slice() else {
        return None;
    };
    serde_json::from_slice(payload).ok()
}

impl State {
    /// The API server has accepted the token.
    pub(crate) fn trust(&mut self, bearer: &Bearer, now: Timestamp) {
        if !self.is_trusted(bearer) {
            self.learn(bearer, false, now);
        }
    }

    /// The API server has refused the token.
    pub(crate) fn distrust(&mut self, bearer: &Bearer) {
        self.tokens.remove(&mut self.journal, &bearer.digest.0);
    }

    /// Expiry plays no part: offline, nobody can get a newer token.
    pub(crate) fn is_trusted(&self, bearer: &Bearer) -> bool {
        self.tokens.contains_key(&bearer.digest.0)
    }

    pub(crate) fn record_grant(
        &mut self,
        spec: &TokenSpec,
        token: String,
        expires: Timestamp,
        now: Timestamp,
    ) {
        // A token for another audience is no credential for the API.
        if spec.audiences.is_empty() {
            self.learn(&Bearer::new(&token), true, now);
        }
        let grant = Grant {
            token,
            expires,
            issued: now,
            pod_uid: spec.pod_uid.clone(),
        };
        self.grants
            .insert(&mut self.journal, Digest::of_value(spec).0, grant);
        if let Some((&oldest, _)) = self
            .grants
            .iter()
            .min_by_key(|(_, grant)| grant.issued)
            .filter(|_| self.grants.len() > MAX_GRANTS)
        {
            self.grants.remove(&mut self.journal, &oldest);
        }
    }

    pub(crate) fn grant(&self, spec: &TokenSpec) -> Option<Grant> {
        self.grants.get(&Digest::of_value(spec).0).cloned()
    }

    /// Call only online. A token that the kubelet would be given again stays.
    pub(crate) fn expire_tokens(&mut self, now: Timestamp) {
        let is_expired = |token: &Token| token.expires.is_some_and(|expires| expires < now);
        if self.tokens.values().any(is_expired) {
            let granted: HashSet<_> = self
                .grants
                .values()
                .map(|grant| Digest::of(grant.token.as_bytes()).0)
                .collect();
            self.tokens.retain(&mut self.journal, |id, token| {
                !is_expired(token) || granted.contains(id)
            });
        }
    }

    /// A bound token dies with its pod. Acts only if `key` is the node's view of all its pods.
    pub(super) fn revoke_for_gone_pods(&mut self, key: &ViewKey) {
        let scope = &key.scope;
        let is_all_own_pods = (key.identity, key.source) == (Identity::Node, Source::List)
            && scope.resource.is("v1", "pods")
            && scope.namespace.is_empty()
            && scope.labels.is_empty()
            && scope
                .fields
                .iter()
                .all(|rule| rule.field == "spec.nodeName" && rule.equal);
        let Some(view) = self.views.get(key).filter(|_| is_all_own_pods) else {
            return;
        };
        let uids = view.members.values().map(|pod| {
            let bytes = &pod.open(&self.journal.sealer)?;
            Some(
                Object {
                    encoding: key.representation.encoding,
                    bytes,
                }
                .meta()
                .ok()?
                .uid,
            )
        });
        let Some(living) = uids.collect::<Option<HashSet<String>>>() else {
            return;
        };
        self.grants.retain(&mut self.journal, |_, grant| {
            living.contains(&grant.pod_uid)
        });
        self.tokens.retain(&mut self.journal, |_, token| {
            !token.issued_here
                || token
                    .pod_uid
                    .as_ref()
                    .is_none_or(|uid| living.contains(uid))
        });
    }

    fn learn(&mut self, bearer: &Bearer, issued_here: bool, now: Timestamp) {
        let same_holder =
            |token: &Token| token.identity == bearer.identity && token.pod_uid == bearer.pod_uid;
        let holder_is_full = self
            .tokens
            .values()
            .filter(|token| same_holder(token))
            .count()
            >= MAX_TOKENS_PER_HOLDER;
        if holder_is_full || self.tokens.len() >= MAX_TOKENS {
            let candidates = self
                .tokens
                .iter()
                .filter(|(_, token)| !holder_is_full || same_holder(token));
            if let Some((&oldest, _)) =
                candidates.min_by_key(|(_, token)| (token.issued_here, token.learned))
            {
                self.tokens.remove(&mut self.journal, &oldest);
            }
        }
        let token = Token {
            identity: bearer.identity,
            expires: bearer.expires,
            pod_uid: bearer.pod_uid.clone(),
            issued_here,
            learned: now,
        };
        self.tokens
            .insert(&mut self.journal, bearer.digest.0, token);
    }
}
