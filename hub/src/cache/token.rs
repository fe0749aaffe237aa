//! A bearer token, and what is on record of it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::identity::Identity;
use crate::store::Digest;

/// A token as a caller presents it, by its digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Bearer(pub(super) Digest);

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
    pub(super) expires: Option<Timestamp>,
    pub(super) pod_uid: Option<String>,
    /// Whether this node's kubelet asked for it, so that its pod is one of this node's.
    pub(super) issued_here: bool,
    pub(super) learned: Timestamp,
    /// The user that the API server named. Earlier releases did not ask.
    #[serde(default)]
    pub(super) user: Option<String>,
    /// Whether a pod asked for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) minted: bool,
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
    pub(super) fn new(token: &str, user: &User, issued_here: bool, now: Timestamp) -> Self {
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
            expires: expiry_of(token),
            pod_uid: pod_uid.filter(|_| is_account).map(str::to_owned),
            issued_here,
            learned: now,
            minted: false,
            user: Some(user.username.clone()),
        }
    }

    /// Whose share it counts against. One user's opaque tokens are many identities, but one share.
    pub(super) fn sharer(&self) -> Identity {
        let name = self.user.as_ref().filter(|name| !name.is_empty());
        name.map_or(self.identity, |name| {
            Identity::Account(Digest::of(name.as_bytes()))
        })
    }

    /// Its pod, if that is one of this node's.
    pub(super) fn own_pod(&self) -> Option<&String> {
        self.pod_uid.as_ref().filter(|_| self.issued_here)
    }

    pub(super) fn is_proven(&self) -> bool {
        self.issued_here || self.user.is_some()
    }
}

/// The claims of a token that came from the API server itself are its word.
pub(super) fn issued_to(token: &str) -> User {
    let claims = claims(token).unwrap_or_default();
    let text = |claim: &serde_json::Value| claim.as_str().unwrap_or_default().to_owned();
    User {
        username: text(&claims["sub"]),
        uid: text(&claims["kubernetes.io"]["serviceaccount"]["uid"]),
    }
}

/// By its own claim.
pub(crate) fn expiry_of(token: &str) -> Option<Timestamp> {
    Timestamp::from_second(claims(token)?["exp"].as_i64()?).ok()
}

/// Whether whoever takes `other` takes `token` too.
pub(crate) fn has_audiences_of(token: &str, other: &str) -> bool {
    let audiences = |token| claims(token).and_then(|it| it["aud"].as_array().cloned());
    let both = audiences(token).zip(audiences(other).filter(|it| !it.is_empty()));
    both.is_some_and(|(own, other)| other.iter().all(|audience| own.contains(audience)))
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
