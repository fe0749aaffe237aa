//! Why the hub does not answer.

use holdfast_wire::request::Target;
use http::StatusCode;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// Only the API server can answer this.
    Offline,
    /// The cache could answer this, had it seen it.
    NotCached,
    Unauthorized,
    /// The caller of this name has its share of the open requests.
    OverShare(String),
    /// The list that a continue token belongs to is no longer to be had.
    PageExpired,
    BadRequest(&'static str),
    BadUpstream,
    /// For the reason that it gives.
    Stated(StatusCode, String),
}

impl Refusal {
    pub(crate) fn stated(code: StatusCode, words: impl ToString) -> Self {
        Self::Stated(code, words.to_string())
    }

    /// The status code, and the `Status` object that explains it.
    pub(crate) fn status(&self) -> (StatusCode, Value) {
        let (code, words) = self.words();
        let reason = match code {
            StatusCode::GONE => "Expired".into(),
            StatusCode::BAD_GATEWAY | StatusCode::INTERNAL_SERVER_ERROR => "InternalError".into(),
            _ => code.canonical_reason().unwrap_or_default().replace(' ', ""),
        };
        let message = format!("holdfast: {words}");
        (code, failure(code, &reason, &message, json!({})))
    }

    pub(crate) fn words(&self) -> (StatusCode, String) {
        let unreachable = "the API server cannot be reached";
        match self {
            Self::Stated(code, words) => (*code, words.clone()),
            Self::Offline => (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{unreachable}; try again later"),
            ),
            Self::NotCached => (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{unreachable}, and this is not in the cache; try again later"),
            ),
            Self::Unauthorized => (
                StatusCode::UNAUTHORIZED,
                format!("{unreachable}, and has not accepted this credential before"),
            ),
            Self::OverShare(caller) => (
                StatusCode::TOO_MANY_REQUESTS,
                format!("{caller} has too many requests open on this node; try again later"),
            ),
            Self::PageExpired => (
                StatusCode::GONE,
                "the continue token has expired; start the list again".into(),
            ),
            Self::BadRequest(message) => (StatusCode::BAD_REQUEST, (*message).into()),
            Self::BadUpstream => (
                StatusCode::BAD_GATEWAY,
                "the API server's answer broke off or cannot be read; try again".into(),
            ),
        }
    }

    /// The API server's own words for an object that does not exist.
    pub(crate) fn not_found(target: &Target) -> Value {
        about(target, StatusCode::NOT_FOUND, "NotFound", "not found")
    }

    pub(crate) fn already_exists(target: &Target) -> Value {
        about(
            target,
            StatusCode::CONFLICT,
            "AlreadyExists",
            "already exists",
        )
    }

    pub(crate) fn forbidden(target: &Target) -> Value {
        let words = "is forbidden: the API server said so when it could last be asked";
        about(target, StatusCode::FORBIDDEN, "Forbidden", words)
    }
}

fn about(target: &Target, code: StatusCode, reason: &str, words: &str) -> Value {
    let (plural, name) = (&target.resource.plural, &target.name);
    let (qualified, details) = match target.resource.api_version.split_once('/') {
        Some((group, _)) => (
            format!("{plural}.{group}"),
            json!({"name": name, "group": group, "kind": plural}),
        ),
        None => (plural.clone(), json!({"name": name, "kind": plural})),
    };
    failure(
        code,
        reason,
        &format!("{qualified} {name:?} {words}"),
        details,
    )
}

fn failure(code: StatusCode, reason: &str, message: &str, details: Value) -> Value {
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": message, "reason": reason, "details": details, "code": code.as_u16(),
    })
}
