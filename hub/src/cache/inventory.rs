//! What the cache holds, for an operator to look at. Looking changes nothing.

use std::collections::HashSet;

use holdfast_wire::object::TypeMeta;
use jiff::Timestamp;

use super::state::State;
use super::{Identity, Stored, ViewKey};

/// One view.
pub(crate) struct Holding {
    pub(crate) key: ViewKey,
    pub(crate) type_meta: TypeMeta,
    pub(crate) confirmed: Timestamp,
    /// Whether a watch is open on it.
    pub(crate) is_fed: bool,
    /// By `namespace/name`.
    pub(crate) members: Vec<(String, Stored)>,
}

impl State {
    pub(crate) fn holdings(&self, wanted: impl Fn(&ViewKey) -> bool) -> Vec<Holding> {
        let views = self.views.iter().filter(|(key, _)| wanted(key));
        views
            .map(|(key, view)| Holding {
                key: key.clone(),
                type_meta: view.header.type_meta.clone(),
                confirmed: view.header.confirmed,
                is_fed: view.is_fed(),
                members: view.members.clone().into_iter().collect(),
            })
            .collect()
    }

    /// When the API server last confirmed any view.
    pub(super) fn last_confirmed(&self) -> Option<Timestamp> {
        self.views.values().map(|view| view.header.confirmed).max()
    }

    /// How many different tokens the kubelet could be given for a pod.
    pub(crate) fn grants_for(&self, pod_uid: &str) -> usize {
        let grants = self.grants.values();
        grants.filter(|grant| grant.pod_uid == pod_uid).count()
    }

    /// Who the pod is when it uses its tokens.
    pub(crate) fn identities_of(&self, pod_uid: &str) -> HashSet<Identity> {
        (self.tokens.values())
            .filter(|token| token.pod_uid.as_deref() == Some(pod_uid))
            .map(|token| token.identity)
            .collect()
    }
}
