//! A request's sender. Only a credential says who that is, never a User-Agent.

use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;

use super::shares::{Holder, Shares, Slot};
use super::turn::Turn;
use crate::answer::Refusal;
use crate::cache::{Bearer, Identity};
use crate::listener::{NODE, Peer};

/// What the API server will see of the sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Credential {
    Node,
    Bearer(Bearer),
    Anonymous,
    /// That of `site.kubeconfig`, whose requests never leave the site.
    Technician,
    /// One whose rights the hub cannot tell: it impersonates, or has an odd form.
    Opaque {
        as_node: bool,
    },
}

/// An admitted sender. The request counts as open until the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) credential: Credential,
    identity: Option<Identity>,
    is_proven: bool,
    slot: Arc<Slot>,
}

impl Credential {
    pub(super) fn of(peer: Peer, headers: &HeaderMap) -> Self {
        if peer == Peer::Technician {
            return Self::Technician;
        }
        let as_node = peer == Peer::Node && !headers.contains_key(AUTHORIZATION);
        if (headers.keys()).any(|name| name.as_str().starts_with("impersonate-")) {
            return Self::Opaque { as_node };
        }
        match bearer_token(headers) {
            Some(token) => Self::Bearer(Bearer::new(token)),
            None if as_node => Self::Node,
            None if headers.contains_key(AUTHORIZATION) => Self::Opaque { as_node },
            None => Self::Anonymous,
        }
    }

    pub(crate) fn uses_node_certificate(self) -> bool {
        matches!(self, Self::Node | Self::Opaque { as_node: true })
    }
}

impl Caller {
    pub(super) fn new(
        credential: Credential,
        identity: Option<Identity>,
        is_proven: bool,
        slot: Slot,
    ) -> Self {
        Self {
            credential,
            identity,
            is_proven,
            slot: Arc::new(slot),
        }
    }

    /// The hub, when it asks of its own accord with the node's rights.
    pub(crate) fn hub() -> Self {
        let slot = Shares::default().enter_unchecked(Holder::Kubelet, NODE.into());
        Self::new(Credential::Node, Some(Identity::Node), true, slot)
    }

    /// The hub, when it passes on what a pod has left with it.
    pub(crate) fn hub_with(token: &str) -> Self {
        Self {
            credential: Credential::Bearer(Bearer::new(token)),
            identity: None,
            ..Self::hub()
        }
    }

    pub(crate) fn is_node(&self) -> bool {
        self.credential == Credential::Node
    }

    pub(crate) fn is_technician(&self) -> bool {
        self.credential == Credential::Technician
    }

    /// The identity under which its answers are recorded, if the API server has named one.
    pub(crate) fn identity(&self) -> Option<Identity> {
        self.identity.filter(|_| self.is_proven)
    }

    /// The identity whose views it may read while the API server cannot be asked.
    pub(crate) fn reader(&self) -> Result<Identity, Refusal> {
        self.identity.ok_or(match self.credential {
            Credential::Opaque { .. } => Refusal::Offline,
            _ => Refusal::Unauthorized,
        })
    }

    /// The refusal for a request that only the API server can answer.
    pub(crate) fn unavailable(&self) -> Refusal {
        self.reader().err().unwrap_or(Refusal::Offline)
    }

    /// Waits until none of this caller's other requests is doing long work.
    pub(crate) async fn turn(&self) -> Turn<'_> {
        self.slot.turn().await
    }
}

/// The API server checks only the first word after `Bearer`, so no more may be believed.
pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let is_one_word = !token.is_empty() && !token.contains(char::is_whitespace);
    (scheme.eq_ignore_ascii_case("bearer") && is_one_word).then_some(token)
}
