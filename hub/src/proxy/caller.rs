//! Who is asking. Only a credential says so, never a User-Agent.

use http::HeaderMap;
use http::header::AUTHORIZATION;

use crate::cache::{Bearer, Identity};

/// What a connection has shown of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    /// It has the node's key, or has come to the plain HTTP listener.
    Node,
    Stranger,
}

#[derive(Clone, Debug)]
pub(super) enum Caller {
    Node,
    /// With its identity, once the API server has named it.
    Bearer(Bearer, Option<Identity>),
    Anonymous,
    /// One whose rights the hub cannot tell: it impersonates, or its credential has an odd form.
    Opaque {
        as_node: bool,
    },
}

impl Caller {
    pub(super) fn of(peer: Peer, headers: &HeaderMap) -> Self {
        let authorization = headers.get(AUTHORIZATION);
        let as_node = peer == Peer::Node && authorization.is_none();
        if headers
            .keys()
            .any(|name| name.as_str().starts_with("impersonate-"))
        {
            return Self::Opaque { as_node };
        }
        match authorization.map(|value| value.to_str().ok().and_then(bearer_token)) {
            Some(Some(token)) => Self::Bearer(Bearer::new(token), None),
            Some(None) => Self::Opaque { as_node },
            None if as_node => Self::Node,
            None => Self::Anonymous,
        }
    }

    /// Who it is by the API server's word.
    pub(super) fn identity(&self) -> Option<Identity> {
        match self {
            Self::Node => Some(Identity::Node),
            Self::Bearer(_, identity) => *identity,
            Self::Anonymous | Self::Opaque { .. } => None,
        }
    }

    pub(super) fn uses_node_certificate(&self) -> bool {
        matches!(self, Self::Node | Self::Opaque { as_node: true })
    }
}

/// The API server checks only the first word after `Bearer`, so no more may be believed.
pub(super) fn bearer_token(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.split_once(' ')?;
    let is_one_word = !token.is_empty() && !token.contains(char::is_whitespace);
    (scheme.eq_ignore_ascii_case("bearer") && is_one_word).then_some(token)
}
