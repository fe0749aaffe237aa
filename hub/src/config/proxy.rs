//! The proxy between the node and the API server, chosen as the kubelet chooses it.

use std::net::IpAddr;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::Server;

/// Go reads the first of each pair that is set.
pub(crate) const VARIABLES: [[&str; 2]; 2] =
    [["HTTPS_PROXY", "https_proxy"], ["NO_PROXY", "no_proxy"]];

#[derive(Clone, Default)]
pub(crate) struct Proxy {
    url: String,
    /// `None` for a kubeconfig's `proxy-url`, which has no exceptions.
    exceptions: Option<String>,
}

impl Proxy {
    /// `variable` looks up the environment, which counts only if the kubeconfig names no proxy.
    pub(crate) fn choose(
        proxy_url: Option<String>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let [url, exceptions] = VARIABLES.map(|names| {
            let mut values = names.into_iter().filter_map(&variable);
            values.find(|value| !value.is_empty()).unwrap_or_default()
        });
        let (origin, url, exceptions) = match proxy_url.filter(|url| !url.is_empty()) {
            Some(url) => ("proxy-url", url, None),
            None => (VARIABLES[0][0], url, Some(exceptions)),
        };
        let url = url.trim().to_owned();
        let found = Matcher::builder().https(url.clone()).build();
        let found = found.intercept(&http::Uri::from_static("https://server"));
        // The address may hold a password.
        match found.as_ref().and_then(|it| it.uri().scheme_str()) {
            Some("http" | "socks5" | "socks5h") => Ok(Self { url, exceptions }),
            None if url.is_empty() => Ok(Self::default()),
            _ => Err(format!(
                "{origin} is no proxy that the hub can use; write it like http://proxy:3128 or socks5://proxy:1080"
            )),
        }
    }

    pub(crate) fn before(&self, server: &Server) -> Option<Intercept> {
        let (host, port) = (server.host(), format!(":{}", server.port()));
        let is_local = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
        if is_local && self.exceptions.is_some() {
            return None;
        }
        // Go also takes an exception with a port, or with a star before its dot.
        let exceptions = self.exceptions.iter().flat_map(|list| list.split(','));
        let exceptions = exceptions.map(str::trim).map(|it| {
            let it = it
                .strip_suffix(&port)
                .unwrap_or(it)
                .trim_matches(['[', ']']);
            it.strip_prefix("*.").unwrap_or(it)
        });
        let exceptions = Vec::from_iter(exceptions);
        if exceptions.contains(&"*") {
            return None;
        }
        let matcher = Matcher::builder()
            .https(self.url.clone())
            .no(exceptions.join(","));
        matcher
            .build()
            .intercept(&server.locate(&http::Uri::default()).ok()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_chosen_as_go_chooses_it() {
        for (proxy_url, environment, server, expected) in [
            ("", "", "api.example.com", None),
            (
                "",
                "HTTPS_PROXY=a:1",
                "api.example.com",
                Some("http://a:1/"),
            ),
            (
                "",
                "HTTPS_PROXY= https_proxy=socks5://b:2",
                "api.example.com",
                Some("socks5://b:2/"),
            ),
            ("", "HTTP_PROXY=a:1 ALL_PROXY=a:1", "api.example.com", None),
            ("", "HTTPS_PROXY=a:1", "127.0.0.1:6444", None),
            (
                "",
                "HTTPS_PROXY=a:1 no_proxy=x,10.0.0.0/8",
                "10.0.0.1:6443",
                None,
            ),
            ("", "HTTPS_PROXY=a:1 NO_PROXY=*", "10.0.0.1:6443", None),
            (
                "",
                "HTTPS_PROXY=a:1 NO_PROXY=*.example.com",
                "api.example.com",
                None,
            ),
            ("", "HTTPS_PROXY=a:1 NO_PROXY=api:6443", "api:6443", None),
            (
                "",
                "HTTPS_PROXY=a:1 NO_PROXY=api:443",
                "api:6443",
                Some("http://a:1/"),
            ),
            (
                "http://u:p@c:3",
                "HTTPS_PROXY=a:1 NO_PROXY=*",
                "localhost",
                Some("http://c:3/"),
            ),
        ] {
            let variable = |name: &str| {
                let mut pairs = environment
                    .split(' ')
                    .filter_map(|pair| pair.split_once('='));
                Some(pairs.find(|(key, _)| *key == name)?.1.to_owned())
            };
            let proxy = Proxy::choose(Some(proxy_url.into()), variable).unwrap();
            let found = proxy.before(&server.to_owned().try_into().unwrap());
            let found = found.map(|it| it.uri().to_string());
            assert_eq!(found.as_deref(), expected, "{environment} {server}");
        }
    }

    #[test]
    fn an_unfit_proxy_is_refused_without_its_password() {
        for url in ["https://u:SECRET@a", "ftp://u:SECRET@a", "u:SECRET@a b"] {
            let refusal = Proxy::choose(Some(url.into()), |_| None).err().unwrap();
            assert!(refusal.starts_with("proxy-url") && !refusal.contains("SECRET"));
        }
    }
}
