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

/// A token as a caller presents it, by its digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bearer(Digest);

/// Whose a token is, by the API server's word. Empty if the server would not say.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct User {
    pub(crate) username: String,
    pub(crate) uid: String,
}

/// What is on record of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Holder {
    pub(crate) identity: Identity,
    /// False for a token that an earlier release took on its own claims.
    pub(crate) is_proven: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Token {
    pub(super) identity: Identity,
    expires: Option<Timestamp>,
    pub(super) pod_uid: Option<String>,
    /// Whether this node's kubelet asked for it, so that its pod is one of this node's.
    issued_here: bool,
    learned: Timestamp,
    /// The user that the API server named. Earlier releases did not ask.
    #[serde(default)]
    user: Option<String>,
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
        Self(Digest::of(token.as_bytes()))
    }
}

impl Token {
    /// Tokens share an identity only if `user` bears out their claim to a service account. Any
    /// other is an identity of its own, and so opens only what it has read itself.
    fn new(token: &str, user: &User, issued_here: bool, now: Timestamp) -> Self {
        let claims = claims(token).unwrap_or_default();
        let is_account = !user.uid.is_empty()
            && claims["sub"] == user.username
            && claims["kubernetes.io"]["serviceaccount"]["uid"] == user.uid;
        let pod_uid = claims["kubernetes.io"]["pod"]["uid"].as_str();
        Self {
            identity: Identity::Account(match is_account {
                true => Digest::of_value(&(&claims["iss"], &claims["sub"], &user.uid)),
                false => Bearer::new(token).0,
            }),
            expires: (claims["exp"].as_i64())
                .and_then(|second| Timestamp::from_second(second).ok()),
            pod_uid: pod_uid.filter(|_| is_account).map(str::to_owned),
            issued_here,
            learned: now,
            user: Some(user.username.clone()),
        }
    }

    fn is_proven(&self) -> bool {
        self.issued_here || self.user.is_some()
    }
}

/// The claims of a token that came from the API server itself are its word.
fn issued_to(token: &str) -> User {
    let claims = claims(token).unwrap_or_default();
    let text = |claim: &serde_json::Value| claim.as_str().unwrap_or_default().to_owned();
    User {
        username: text(&claims["sub"]),
        uid: text(&claims["kubernetes.io"]["serviceaccount"]["uid"]),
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
    /// The API server has said whose the token is.
    pub(crate) fn trust(&mut self, token: &str, user: &User, now: Timestamp) -> Identity {
        let record = Token::new(token, user, false, now);
        let identity = record.identity;
        self.learn(Bearer::new(token), record);
        identity
    }

    /// The API server has refused the token.
    pub(crate) fn distrust(&mut self, bearer: Bearer) {
        self.tokens.remove(&mut self.journal, &bearer.0.0);
    }

    /// Expiry plays no part: offline, nobody can get a newer token.
    pub(crate) fn holder(&self, bearer: Bearer) -> Option<Holder> {
        self.tokens.get(&bearer.0.0).map(|token| Holder {
            identity: token.identity,
            is_proven: token.is_proven(),
        })
    }

    /// What to call an identity in a log.
    pub(crate) fn name_of(&self, identity: Identity) -> String {
        if identity == Identity::Node {
            return "the node".into();
        }
        let tokens = (self.tokens.values()).filter(|token| token.identity == identity);
        let mut names = tokens.filter_map(|token| token.user.clone());
        (names.find(|name| !name.is_empty())).unwrap_or_else(|| "an unnamed token".into())
    }

    /// Call after an hour online, in which each token in use has been reviewed.
    pub(crate) fn forget_unproven_tokens(&mut self) {
        self.tokens
            .retain(&mut self.journal, |_, token| token.is_proven());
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
            self.learn(
                Bearer::new(&token),
                Token::new(&token, &issued_to(&token), true, now),
            );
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

    fn learn(&mut self, bearer: Bearer, new: Token) {
        let same_holder =
            |token: &Token| token.identity == new.identity && token.pod_uid == new.pod_uid;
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
        self.tokens.insert(&mut self.journal, bearer.0.0, new);
    }
}
