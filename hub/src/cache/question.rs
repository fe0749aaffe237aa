//! A request that fills no view, and what became of it. This is a stored format.

use holdfast_wire::accept::Encoding;
use holdfast_wire::request::Resource;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::token::Bearer;

/// What the authorizer is asked about a request. An empty name stands for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Right {
    pub(crate) verb: String,
    pub(crate) resource: Resource,
    pub(crate) subresource: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Question {
    pub(crate) right: Right,
    /// What else tells it from others.
    pub(crate) detail: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Review {
        is_granted: bool,
        /// The token under review, if the hub knows it itself, and when it expires.
        token: Option<Bearer>,
        expires: Option<Timestamp>,
    },
    /// The token that was issued, if it opens the API.
    Token(Option<Bearer>),
    /// The write was allowed. The body is the object afterwards, unless the server did not send it.
    Written {
        exists: bool,
    },
    Forbidden,
    /// The hub could not answer it offline. For `doctor`.
    Unanswerable {
        pod_uid: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Exchange {
    pub(crate) question: Question,
    pub(crate) outcome: Outcome,
    pub(crate) encoding: Encoding,
    /// When it was first asked.
    pub(crate) first: Timestamp,
}

impl Outcome {
    /// Whether repeating it takes the right that it was asked under.
    pub(crate) fn is_allowed(&self) -> bool {
        matches!(
            self,
            Self::Review { .. } | Self::Token(_) | Self::Written { .. }
        )
    }
}
