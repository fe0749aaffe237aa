//! The bearer tokens that the hub knows to be genuine, and those that it can hand out again.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::denials::{Denial, Denials};
use super::identity::Identity;
use super::share::{self, OverShareLog};
use super::table::{Rows, Table};
use super::token::{self, Bearer, Grant, Holder, Token, TokenSpec, User};
use crate::store::{Change, Changes, Digest, Kind, Records, Store};

/// Tokens that live for a year are rotated within the hour, so each holder keeps only its latest.
const MAX_TOKENS_PER_HOLDER: usize = 16;
const MAX_TOKENS: usize = 8192;
const MAX_GRANTS: usize = 4096;

pub(crate) struct Credentials {
    store: Arc<Store>,
    known: Mutex<Known>,
    over_share_log: OverShareLog,
}

struct Known {
    tokens: Table<Token>,
    grants: Table<Grant>,
    denials: Denials,
}

impl Credentials {
    pub(super) fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            known: Mutex::new(Known {
                tokens: Table::new(Kind::Token),
                grants: Table::new(Kind::Grant),
                denials: Denials::none(),
            }),
            over_share_log: OverShareLog::default(),
        }
    }

    /// The API server has said whose the token is.
    pub(crate) fn trust(&self, token: &str, user: &User, now: Timestamp) -> Identity {
        let (bearer, record) = (Bearer::new(token), Token::new(token, user, false, now));
        let identity = record.identity;
        self.learn(bearer, record);
        (self.store).note(Change::ordinary(&user.username, bearer));
        identity
    }

    /// The API server has issued the token to a pod, for its own audience.
    pub(crate) fn trust_minted(&self, token: &str, now: Timestamp) -> Bearer {
        let (bearer, user) = (Bearer::new(token), token::issued_to(token));
        let record = Token::new(token, &user, false, now);
        self.learn(
            bearer,
            Token {
                minted: true,
                ..record
            },
        );
        (self.store).note(Change::ordinary(&user.username, bearer));
        bearer
    }

    /// The API server has refused the token.
    pub(crate) fn distrust(&self, bearer: Bearer) {
        self.deny(Denial::Token(bearer));
        if let Some(token) = self.known.lock().tokens.remove(&bearer.0) {
            self.store.note(Change::vital(token.user));
        }
    }

    /// Expiry plays no part: offline, nobody can get a newer token.
    pub(crate) fn holder(&self, bearer: Bearer) -> Option<Holder> {
        self.known.lock().tokens.get(&bearer.0).map(|token| Holder {
            identity: token.identity,
            is_proven: token.is_proven(),
        })
    }

    /// Whether the kubelet got the token for one of this node's pods, or a pod asked for it here.
    pub(crate) fn is_of_own_pod(&self, bearer: Bearer) -> bool {
        let known = self.known.lock();
        (known.tokens.get(&bearer.0)).is_some_and(|token| token.own_pod().is_some() || token.minted)
    }

    /// The UID of the pod that the token is bound to.
    pub(crate) fn pod_of(&self, bearer: Bearer) -> Option<String> {
        self.known.lock().tokens.get(&bearer.0)?.pod_uid.clone()
    }

    pub(crate) fn minted_identities(&self) -> HashSet<Identity> {
        let known = self.known.lock();
        let minted = known.tokens.values().filter(|token| token.minted);
        minted.map(|token| token.identity).collect()
    }

    /// The last token that the kubelet got for a pod with this identity.
    pub(crate) fn latest_token_of(&self, identity: Identity) -> Option<String> {
        let Known { tokens, grants, .. } = &*self.known.lock();
        let is_its = |grant: &&Grant| {
            tokens
                .get(&Bearer::new(&grant.token).0)
                .is_some_and(|it| it.identity == identity)
        };
        let latest = grants
            .values()
            .filter(is_its)
            .max_by_key(|grant| grant.issued);
        latest.map(|grant| grant.token.clone())
    }

    /// The service accounts of this node's pods, each with its namespace.
    pub(crate) fn own_accounts(&self) -> HashSet<(Identity, String)> {
        let account = |token: &Token| {
            let user = token.user.as_ref().filter(|_| token.issued_here)?;
            let (namespace, _) = user
                .strip_prefix("system:serviceaccount:")?
                .split_once(':')?;
            Some((token.identity, namespace.to_owned()))
        };
        self.known
            .lock()
            .tokens
            .values()
            .filter_map(account)
            .collect()
    }

    /// What to call an identity in a log.
    pub(crate) fn name_of(&self, identity: Identity) -> String {
        if identity == Identity::Node {
            return "the node".into();
        }
        let known = self.known.lock();
        let tokens = (known.tokens.values()).filter(|token| token.identity == identity);
        let mut names = tokens.filter_map(|token| token.user.clone());
        (names.find(|name| !name.is_empty())).unwrap_or_else(|| "an unnamed token".into())
    }

    /// Call after an hour online, in which each token in use has been reviewed.
    pub(crate) fn forget_unproven_tokens(&self) {
        if (self.known.lock().tokens).remove_where(|_, token| !token.is_proven()) {
            self.store.note(Change::Urgent);
        }
    }

    pub(crate) fn record_grant(
        &self,
        spec: &TokenSpec,
        token: String,
        expires: Timestamp,
        now: Timestamp,
    ) {
        // A token for another audience is no credential for the API.
        if spec.audiences.is_empty() {
            let record = Token::new(&token, &token::issued_to(&token), true, now);
            self.learn(Bearer::new(&token), record);
        }
        let grant = Grant {
            token,
            expires,
            issued: now,
            pod_uid: spec.pod_uid.clone(),
        };
        let (id, grants) = (Digest::of_value(spec), &mut self.known.lock().grants);
        grants.insert(id, grant);
        if grants.len() > MAX_GRANTS
            && let Some((&oldest, _)) = grants.iter().min_by_key(|(_, grant)| grant.issued)
        {
            grants.remove(&oldest);
        }
        self.store.note(Change::vital(id));
    }

    pub(crate) fn grant(&self, spec: &TokenSpec) -> Option<Grant> {
        let id = Digest::of_value(spec);
        self.known.lock().grants.get(&id).cloned()
    }

    /// Call only online. A token that the kubelet would be given again stays, and so does a
    /// `repeatable` one.
    pub(crate) fn expire_tokens(&self, now: Timestamp, repeatable: &HashSet<Bearer>) {
        let is_expired = |token: &Token| token.expires.is_some_and(|expires| expires < now);
        let Known { tokens, grants, .. } = &mut *self.known.lock();
        if tokens.values().any(is_expired) {
            let granted: HashSet<_> = (grants.values())
                .map(|grant| Bearer::new(&grant.token).0)
                .chain(repeatable.iter().map(|bearer| bearer.0))
                .collect();
            if tokens.remove_where(|id, token| is_expired(token) && !granted.contains(id)) {
                self.store.note(Change::vital("expired tokens"));
            }
        }
    }

    /// How many different tokens the kubelet could be given for a pod.
    pub(crate) fn grants_for(&self, pod_uid: &str) -> usize {
        let known = self.known.lock();
        let grants = known.grants.values();
        grants.filter(|grant| grant.pod_uid == pod_uid).count()
    }

    /// Who the pod is when it uses its tokens.
    pub(crate) fn identities_of(&self, pod_uid: &str) -> HashSet<Identity> {
        (self.known.lock().tokens.values())
            .filter(|token| token.pod_uid.as_deref() == Some(pod_uid))
            .map(|token| token.identity)
            .collect()
    }

    /// The node, and whoever has a token.
    pub(super) fn identities(&self) -> HashSet<Identity> {
        let known = self.known.lock();
        let accounts = known.tokens.values().map(|token| token.identity);
        accounts.chain([Identity::Node]).collect()
    }

    /// The pods for which the kubelet has been issued a token.
    pub(super) fn pod_uids(&self) -> HashSet<String> {
        let known = self.known.lock();
        let granted = known.grants.values().map(|grant| &grant.pod_uid);
        let issued = known.tokens.values().filter_map(Token::own_pod);
        granted.chain(issued).cloned().collect()
    }

    /// A bound token dies with its pod.
    pub(super) fn revoke(&self, pod_uids: &HashSet<String>) {
        let Known { tokens, grants, .. } = &mut *self.known.lock();
        if grants.remove_where(|_, grant| pod_uids.contains(&grant.pod_uid))
            | tokens
                .remove_where(|_, token| token.own_pod().is_some_and(|uid| pod_uids.contains(uid)))
        {
            self.store.note(Change::Urgent);
        }
    }

    /// Logs that `identity` is over its share `of` something.
    pub(super) fn complain(&self, identity: Identity, of: &'static str) {
        (self.over_share_log).make(identity, of, || self.name_of(identity));
    }

    pub(super) fn deny(&self, denial: Denial<'_>) {
        self.known.lock().denials.add(denial);
    }

    pub(super) fn denials(&self) -> Denials {
        self.known.lock().denials.clone()
    }

    /// The API server has answered an earlier process, whose refusals are not known.
    pub(super) fn lose_track_of_denials(&self) {
        self.known.lock().denials = Denials::UNKNOWN;
    }

    pub(super) fn adopt(&self, mut tokens: Rows<Token>, grants: Rows<Grant>, denials: &Denials) {
        tokens.retain(|id, token| denials.spare_token(Bearer(*id), token.issued_here));
        let mut known = self.known.lock();
        known.tokens.adopt(tokens);
        known.grants.adopt(grants);
    }

    pub(super) fn take_changes(&self) -> Changes {
        let Known { tokens, grants, .. } = &mut *self.known.lock();
        let mut changes = tokens.take_changes();
        changes.extend(grants.take_changes());
        changes
    }

    pub(super) fn take_everything(&self) -> Records {
        let Known { tokens, grants, .. } = &mut *self.known.lock();
        let mut records = tokens.take_everything();
        records.extend(grants.take_everything());
        records
    }

    fn learn(&self, bearer: Bearer, new: Token) {
        let mut known = self.known.lock();
        let tokens = &mut known.tokens;
        tokens.remove(&bearer.0);
        let same_holder =
            |token: &Token| token.identity == new.identity && token.pod_uid == new.pod_uid;
        let mut displaced = None;
        if tokens.values().filter(|token| same_holder(token)).count() >= MAX_TOKENS_PER_HOLDER {
            remove_oldest(tokens, same_holder);
        } else if tokens.len() >= MAX_TOKENS {
            let greediest = share::greediest(tokens.values().map(|token| (token.sharer(), 1)));
            displaced = remove_oldest(tokens, |token| Some(token.sharer()) == greediest);
        }
        tokens.insert(bearer.0, new);
        drop(known);
        if let Some(token) = displaced {
            let (sharer, name) = (token.sharer(), token.user.unwrap_or_default());
            self.over_share_log.make(sharer, "tokens", || name);
        }
    }
}

/// One that the kubelet was issued goes last.
fn remove_oldest(tokens: &mut Table<Token>, among: impl Fn(&Token) -> bool) -> Option<Token> {
    let candidates = tokens.iter().filter(|(_, token)| among(token));
    let (&oldest, _) = candidates.min_by_key(|(_, token)| (token.issued_here, token.learned))?;
    tokens.remove(&oldest)
}
