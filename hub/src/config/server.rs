//! One address of the API server.

use std::fmt;

use http::Uri;
use http::uri::Authority;
use serde::Deserialize;

/// An `https://host[:port][/prefix]` address.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Server {
    authority: Authority,
    prefix: String,
}

impl Server {
    pub(crate) fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub(crate) fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(443)
    }

    /// The address of `target`'s path and query on this server.
    pub(crate) fn locate(&self, target: &Uri) -> Result<Uri, http::Error> {
        let builder = Uri::builder()
            .scheme("https")
            .authority(self.authority.clone());
        match target.path_and_query() {
            Some(rest) if self.prefix.is_empty() => builder.path_and_query(rest.clone()),
            Some(rest) => builder.path_and_query(format!("{}{rest}", self.prefix)),
            None => builder.path_and_query("/"),
        }
        .build()
    }
}

impl TryFrom<String> for Server {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let with_scheme = if text.contains("://") {
            text.to_owned()
        } else {
            format!("https://{text}")
        };
        let parsed = with_scheme
            .parse::<Uri>()
            .ok()
            .filter(|uri| uri.scheme_str() == Some("https"));
        let server = parsed.and_then(|uri| {
            let authority = uri.authority()?.clone();
            let sound = authority.port_u16().is_some() || authority.as_str() == authority.host();
            let prefix = uri.path().trim_end_matches('/').to_owned();
            sound.then_some(Self { authority, prefix })
        });
        server.ok_or_else(|| {
            format!("{text:?} is not an API server's address; write it like https://api.example.com:6443")
        })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "https://{}{}", self.authority, self.prefix)
    }
}
