//! The two certificates of a hub.

use std::net::IpAddr;

use holdfast_proto::names;

/// What a certificate is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The hub's name before the API server and its peers.
    Identity,
    /// Serving pods, at these addresses.
    Serving(Vec<IpAddr>),
}

impl Purpose {
    /// The value of the request's label, and the name of the file.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Identity => names::CERTIFICATE_IDENTITY,
            Self::Serving(_) => names::CERTIFICATE_SERVING,
        }
    }

    pub(super) fn description(&self) -> &'static str {
        match self {
            Self::Identity => "the hub's certificate",
            Self::Serving(_) => "the certificate for pods",
        }
    }

    pub(super) fn common_name(&self, node: &str) -> String {
        match self {
            Self::Identity => format!("{}{node}", names::HUB_USER_PREFIX),
            Self::Serving(_) => format!("{}{node}", names::NODE_USER_PREFIX),
        }
    }

    pub(super) fn addresses(&self) -> &[IpAddr] {
        match self {
            Self::Identity => &[],
            Self::Serving(addresses) => addresses,
        }
    }
}
