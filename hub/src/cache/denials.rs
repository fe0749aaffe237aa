//! What the API server has refused while the store could not be read, and so must not come back
//! from it.

use std::collections::HashSet;

use holdfast_wire::request::{Resource, Scope};
use serde::Serialize;

use super::identity::Identity;
use super::token::Bearer;
use crate::store::Digest;

const MAX_DENIALS: usize = 1024;

#[derive(Clone, Copy, Serialize)]
pub(super) enum Denial<'a> {
    Token(Bearer),
    /// All that an account has read of a resource, or of any.
    Reads(Identity, Option<&'a Resource>),
    /// The node is refused single objects all the time, and needs the rest.
    NodeScope(&'a Scope),
}

/// `None` once they are not all known, and then only the node's reads can be trusted.
#[derive(Clone)]
pub(super) struct Denials(Option<HashSet<Digest>>);

impl<'a> Denial<'a> {
    pub(super) fn of(identity: Identity, scope: &'a Scope) -> Self {
        match identity {
            Identity::Node => Self::NodeScope(scope),
            Identity::Account(_) => Self::Reads(identity, Some(&scope.resource)),
        }
    }
}

impl Denials {
    pub(super) const UNKNOWN: Self = Self(None);

    pub(super) fn none() -> Self {
        Self(Some(HashSet::new()))
    }

    pub(super) fn add(&mut self, denial: Denial<'_>) {
        self.0.take_if(|known| {
            known.insert(Digest::of_value(&denial));
            known.len() > MAX_DENIALS
        });
    }

    /// `is_kubelets` if the kubelet would give it to a pod again, which could not start without.
    pub(super) fn spare_token(&self, bearer: Bearer, is_kubelets: bool) -> bool {
        !self.has(Denial::Token(bearer)).unwrap_or(!is_kubelets)
    }

    pub(super) fn spare_view(&self, identity: Identity, scope: &Scope) -> bool {
        match identity {
            Identity::Node => self.has(Denial::NodeScope(scope)) != Some(true),
            Identity::Account(_) => self.spare_reads(identity, &scope.resource),
        }
    }

    pub(super) fn spare_reads(&self, identity: Identity, resource: &Resource) -> bool {
        let is_spared = |of| self.has(Denial::Reads(identity, of)) == Some(false);
        is_spared(None) && is_spared(Some(resource))
    }

    fn has(&self, denial: Denial<'_>) -> Option<bool> {
        let known = self.0.as_ref()?;
        Some(!known.is_empty() && known.contains(&Digest::of_value(&denial)))
    }
}
