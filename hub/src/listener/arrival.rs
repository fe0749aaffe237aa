//! A request as it leaves the listener, with all that belongs to its connection taken off.

use std::net::IpAddr;
use std::sync::Arc;

use http::header::{CONNECTION, HOST, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue};

use super::occupancy::Occupant;

const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "expect",
    "http2-settings",
    "keep-alive",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// What a connection has shown of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    /// It has the node's key, or has come to the plain HTTP listener.
    Node,
    /// It has the key of `site.kubeconfig`.
    Technician,
    Stranger,
}

pub(crate) struct Arrival {
    pub(crate) peer: Peer,
    pub(crate) connection: Arc<Occupant>,
    /// Its headers are those that the API server will see, so the caller can be told from them.
    pub(crate) head: Parts,
    /// The protocol that the client asks to switch to.
    pub(crate) upgrade: Option<HeaderValue>,
}

impl Arrival {
    pub(super) fn new(peer: Peer, connection: Arc<Occupant>, mut head: Parts) -> Self {
        Self {
            upgrade: remove_hop_by_hop(&mut head.headers),
            peer,
            connection,
            head,
        }
    }

    pub(crate) fn address(&self) -> IpAddr {
        self.connection.address
    }
}

/// Returns the protocol that the client asks to switch to.
fn remove_hop_by_hop(headers: &mut HeaderMap) -> Option<HeaderValue> {
    headers.remove(HOST);
    if !(headers.keys()).any(|name| HOP_BY_HOP.contains(&name.as_str())) {
        return None;
    }
    let lists = headers
        .get_all(CONNECTION)
        .iter()
        .flat_map(HeaderValue::to_str);
    let named: Vec<String> = (lists.flat_map(|list| list.split(',')))
        .map(|name| name.trim().to_ascii_lowercase())
        .collect();
    let upgrade = headers
        .get(UPGRADE)
        .filter(|protocol| *protocol != "h2c" && named.iter().any(|name| name == "upgrade"))
        .cloned();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    upgrade
}
