//! The continue tokens of lists that the cache has begun.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use holdfast_wire::Version;
use holdfast_wire::request::ListOptions;

/// The API server's tokens are base64, and so have no dot.
const PREFIX: &str = "holdfast1.";

/// Where a page has ended.
pub(super) struct Continuation {
    pub(super) version: Version,
    pub(super) last_key: String,
}

pub(in crate::source) fn is_own_page(options: &ListOptions) -> bool {
    (options.continue_token.as_ref()).is_some_and(|token| token.starts_with(PREFIX))
}

impl Continuation {
    pub(super) fn parse(token: &str) -> Option<Self> {
        let (version, last_key) = token.strip_prefix(PREFIX)?.split_once('.')?;
        Some(Self {
            version: version.parse().ok()?,
            last_key: String::from_utf8(URL_SAFE_NO_PAD.decode(last_key).ok()?).ok()?,
        })
    }

    pub(super) fn token(&self) -> String {
        let last_key = URL_SAFE_NO_PAD.encode(&self.last_key);
        format!("{PREFIX}{}.{last_key}", self.version)
    }
}
