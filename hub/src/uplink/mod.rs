//! The way to the API server: connections, failover, and whether there is a way at all.

mod channel;
mod dial;
mod liveness;
mod patience;
mod socket;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub(crate) use self::channel::Channel;
use self::dial::{Credential, Dialer};
use self::liveness::Link;
use crate::body::Payload;
use crate::config::Server;
use crate::config::kubeconfig::Kubeconfig;
use crate::node_credential::NodeCredential;

pub(crate) const USER_AGENT: &str = concat!("holdfast-hub/", env!("CARGO_PKG_VERSION"));

/// Whether the API server can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Uplink {
    /// It has answered, and no request has gone unanswered since.
    Up,
    /// None of its addresses answers, or none has yet.
    Down,
}

/// Why a request got no answer. A later retry may help with each.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no way to the API server.
    #[error("the uplink is down")]
    Down,
    /// The API server no longer accepts the node's certificate.
    #[error("the node's client certificate has expired")]
    Expired,
    /// The connection failed under the request, which may or may not have been carried out.
    #[error("the connection to the API server failed: {0}")]
    Connection(tower::BoxError),
}

/// A handle on the uplink.
#[derive(Clone)]
pub struct Upstream {
    link: Arc<Link>,
    node: Channel,
    anonymous: Channel,
    cluster_ca: Arc<[CertificateDer<'static>]>,
}

impl Upstream {
    /// Starts looking for the API server at `servers`, or else at the kubeconfig's address.
    pub fn start(
        kubeconfig: &Kubeconfig,
        servers: Vec<Server>,
        credential: Arc<NodeCredential>,
    ) -> Result<Self, rustls::Error> {
        Self::start_with(kubeconfig, servers, credential, patience::LONGEST)
    }

    /// Like [`Self::start`], but gives up on a silent link as soon as the last run, which wrote
    /// `memory`, found to be safe.
    pub(crate) fn resume(
        kubeconfig: &Kubeconfig,
        servers: Vec<Server>,
        credential: Arc<NodeCredential>,
        memory: PathBuf,
    ) -> Result<Self, rustls::Error> {
        let patience = patience::recall(&memory);
        let upstream = Self::start_with(kubeconfig, servers, credential, patience)?;
        let slowest = upstream.link.dialer.slowest_connect();
        tokio::spawn(patience::remember(memory, patience, slowest));
        Ok(upstream)
    }

    fn start_with(
        kubeconfig: &Kubeconfig,
        mut servers: Vec<Server>,
        credential: Arc<NodeCredential>,
        patience: Duration,
    ) -> Result<Self, rustls::Error> {
        if servers.is_empty() {
            servers.push(kubeconfig.server.clone());
        }
        let link = Link::start(Dialer::new(kubeconfig)?, servers, patience);
        Ok(Self {
            node: Channel::new(link.clone(), Credential::Node(credential)),
            anonymous: Channel::new(link.clone(), Credential::None),
            cluster_ca: kubeconfig.cluster_ca.as_slice().into(),
            link,
        })
    }

    /// The uplink's state, now and as it changes.
    pub fn state(&self) -> watch::Receiver<Uplink> {
        self.link.state()
    }

    /// A client with the node's rights. While the uplink is down its requests fail at once, and
    /// its watches end.
    pub fn node_client(&self) -> kube::Client {
        client(self.node.clone())
    }

    /// Like [`Self::node_client`], with another certificate and a connection of its own.
    pub fn client_as(&self, key: Arc<CertifiedKey>) -> kube::Client {
        client(Channel::new(self.link.clone(), Credential::Fixed(key)))
    }

    /// The authorities of the kubeconfig.
    pub fn cluster_ca(&self) -> Vec<CertificateDer<'static>> {
        self.cluster_ca.to_vec()
    }

    /// Requests with the node's certificate.
    pub(crate) fn as_node(&self) -> &Channel {
        &self.node
    }

    /// Requests with no certificate, which carry their callers' tokens.
    pub(crate) fn as_caller(&self) -> &Channel {
        &self.anonymous
    }

    /// The address in use, or why there is none.
    pub(crate) fn server(&self) -> Result<String, String> {
        self.link.describe()
    }
}

fn client(channel: Channel) -> kube::Client {
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let channel = channel.clone();
        async move {
            let (mut head, body) = request.into_parts();
            head.headers.insert(
                http::header::USER_AGENT,
                http::HeaderValue::from_static(USER_AGENT),
            );
            let body = Payload::Whole(body.collect().await?.to_bytes());
            Ok::<_, tower::BoxError>(channel.send(&head, body).await?)
        }
    });
    kube::Client::new(service, "default")
}
