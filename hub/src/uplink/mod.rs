//! The way to the API server: connections, failover, and whether there is a way at all.

mod answer;
mod carrier;
mod channel;
mod connection;
mod dial;
mod driver;
mod link;
mod probe;
mod records;
mod relays;
mod socket;
mod start_timeout;
mod state;
mod tunnel;
mod window;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holdfast_proto::names::{HUB_USER_PREFIX, HUBS_GROUP, OWN_AUTHORITY};
use http::{HeaderMap, HeaderValue};
use http_body_util::BodyExt;
use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

pub(crate) use self::carrier::Carrier;
pub(crate) use self::channel::Channel;
use self::channel::Traffic;
pub(crate) use self::dial::USER_AGENT;
use self::dial::{Credential, Dialer};
use self::link::Link;
pub(crate) use self::relays::Relays;
pub use self::state::{Error, Uplink};
use crate::body::Payload;
use crate::config::Server;
use crate::config::kubeconfig::Kubeconfig;
use crate::node_credential::NodeCredential;
use crate::{crypto, supervisor};

/// A handle on the uplink.
#[derive(Clone)]
pub struct Upstream {
    link: Arc<Link>,
    node_name: Arc<str>,
    node: Channel,
    lease: Channel,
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
        Self::start_with(kubeconfig, servers, credential, start_timeout::LONGEST)
    }

    /// Like [`Self::start`], but gives up on a silent link as soon as the last run, which wrote
    /// `memory`, found to be safe.
    pub(crate) fn resume(
        kubeconfig: &Kubeconfig,
        servers: Vec<Server>,
        credential: Arc<NodeCredential>,
        memory: PathBuf,
    ) -> Result<Self, rustls::Error> {
        let time_limit = start_timeout::recall(&memory);
        let upstream = Self::start_with(kubeconfig, servers, credential, time_limit)?;
        let slowest = upstream.link.dialer.slowest_connect();
        supervisor::restarting("uplink memory", move || {
            start_timeout::remember(memory.clone(), time_limit, slowest.clone())
        });
        Ok(upstream)
    }

    fn start_with(
        kubeconfig: &Kubeconfig,
        mut servers: Vec<Server>,
        credential: Arc<NodeCredential>,
        time_limit: Duration,
    ) -> Result<Self, rustls::Error> {
        if servers.is_empty() {
            servers.push(kubeconfig.server.clone());
        }
        let link = Link::new(Dialer::new(kubeconfig)?, servers, time_limit);
        supervisor::essential("uplink", driver::run(link.clone(), credential.clone()));
        let channel = |credential, traffic| Channel::new(link.clone(), credential, traffic);
        Ok(Self {
            node_name: credential.node_name().into(),
            node: channel(Credential::Node(credential.clone()), Traffic::Any),
            lease: channel(Credential::Node(credential), Traffic::Lease),
            anonymous: channel(Credential::None, Traffic::Any),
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
        client(self.node.clone(), HeaderMap::new())
    }

    /// Like [`Self::node_client`], with another certificate and a connection of its own.
    ///
    /// The API server does not know Holdfast's own signer. With a certificate of that, the node
    /// impersonates its hub.
    pub fn client_as(&self, key: Arc<CertifiedKey>) -> kube::Client {
        let mut headers = HeaderMap::new();
        let mut credential = Credential::Fixed(key.clone());
        if (key.cert.first()).is_some_and(|leaf| crypto::is_issued_by(leaf, OWN_AUTHORITY))
            && let Ok(user) = format!("{HUB_USER_PREFIX}{}", self.node_name).parse()
        {
            headers.insert("impersonate-user", user);
            headers.insert("impersonate-group", HeaderValue::from_static(HUBS_GROUP));
            credential = self.node.credential();
        }
        client(
            Channel::new(self.link.clone(), credential, Traffic::Any),
            headers,
        )
    }

    /// A client with nothing but this `Authorization` header.
    pub(crate) fn client_with(&self, authorization: HeaderValue) -> kube::Client {
        let headers = HeaderMap::from_iter([(http::header::AUTHORIZATION, authorization)]);
        client(self.anonymous.clone(), headers)
    }

    /// The authorities of the kubeconfig.
    pub fn cluster_ca(&self) -> Vec<CertificateDer<'static>> {
        self.cluster_ca.to_vec()
    }

    /// Requests with the node's certificate.
    pub(crate) fn as_node(&self) -> &Channel {
        &self.node
    }

    /// The same on a connection that carries nothing else, so that no download delays a renewal.
    pub(crate) fn for_lease(&self) -> &Channel {
        &self.lease
    }

    /// Requests with no certificate, which carry their callers' tokens.
    pub(crate) fn as_caller(&self) -> &Channel {
        &self.anonymous
    }

    /// The address in use, or why there is none.
    pub(crate) fn server(&self) -> Result<String, String> {
        let route = self.link.current_route();
        route.map_or_else(
            || Err(self.link.problem()),
            |route| Ok(route.server.to_string()),
        )
    }

    /// The peer that requests go through, now and as it changes.
    pub(crate) fn relay(&self) -> watch::Receiver<Option<Arc<str>>> {
        self.link.relay.subscribe()
    }

    /// What is wrong with the node's own link, as far as probes have found.
    pub(crate) fn problem(&self) -> String {
        self.link.problem()
    }

    pub(crate) fn use_relays(&self, relays: Option<Relays>) {
        *self.link.dialer.relays.lock() = relays;
        self.link.doubted.notify_one();
    }

    /// A connection for a peer, if the node's own link works.
    pub(crate) async fn open_for_peer(&self, wanted: &str) -> Option<Carrier> {
        Carrier::open(&self.link, wanted).await
    }

    /// When the uplink last went up or down, or else when the hub started.
    pub(crate) fn since(&self) -> jiff::Timestamp {
        self.link.since()
    }
}

fn client(channel: Channel, mut headers: HeaderMap) -> kube::Client {
    headers.insert(
        http::header::USER_AGENT,
        HeaderValue::from_static(USER_AGENT),
    );
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let (channel, headers) = (channel.clone(), headers.clone());
        async move {
            let (mut head, body) = request.into_parts();
            head.headers.extend(headers);
            let body = Payload::Whole(body.collect().await?.to_bytes());
            Ok::<_, tower::BoxError>(channel.send(&head, body).await?)
        }
    });
    kube::Client::new(service, "default")
}
