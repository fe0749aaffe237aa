//! Finds out whether an address serves a node, by asking of it what a node asks.
//!
//! A probe reads the node's lease, which takes the server's database, and asks `/readyz`. Then it
//! has a header echoed that fills a packet in each direction.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt, future, stream};
use holdfast_core::uplink::{Cause, Finding, Timeouts};
use holdfast_proto::names::LEASE_NAMESPACE;
use http::header::{ACCEPT, AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::client::conn::http2::SendRequest;
use parking_lot::Mutex;
use rustls::sign::CertifiedKey;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tower::BoxError;

use super::dial::{self, Dialer};
use super::socket::Route;
use crate::body::{self, Body};
use crate::node_credential::NodeCredential;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(12);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
/// The API server returns this header with every answer, before it authenticates the request.
const ECHOED_HEADER: &str = "audit-id";
/// HTTP/2 cannot compress this letter.
const PADDING: &[u8] = &[b'X'; 1600];
const LONGEST_ANSWER: usize = 64 << 10;
/// More than a probe has to say.
const NEWS: usize = 16;

struct Probe<'a> {
    dialer: &'a Dialer,
    route: Arc<Route>,
    news: mpsc::Sender<Finding>,
    suspected: Mutex<Cause>,
    /// The node's token, if it has no certificate, until the probe goes on without either.
    token: Mutex<Option<HeaderValue>>,
}

struct Answer {
    status: StatusCode,
    text: String,
}

/// What the probe finds. Its connections end with the stream.
pub(super) fn run<'a>(
    dialer: &'a Dialer,
    route: Arc<Route>,
    node: &'a NodeCredential,
) -> impl Stream<Item = Finding> + Send + 'a {
    let (news, mut findings) = mpsc::channel(NEWS);
    let work = async move {
        let _ends = route.abandoned.clone().drop_guard();
        let probe = Probe {
            dialer,
            route,
            news,
            suspected: Mutex::default(),
            token: Mutex::new(node.authorization()),
        };
        probe.tell(probe.examine(node).await.unwrap_or_else(Finding::Failed));
    };
    stream::select(
        stream::poll_fn(move |context| findings.poll_recv(context)),
        work.into_stream().filter_map(|()| future::ready(None)),
    )
}

impl Probe<'_> {
    async fn examine(&self, node: &NodeCredential) -> Result<Finding, Cause> {
        if node.has_expired() {
            return self.without_certificate(true).await;
        }
        let (sender, handshake) = self.connect(node.key()).await?;
        let (time_limit, began) = (Timeouts::at(handshake).exchange(), Instant::now());
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{LEASE_NAMESPACE}/leases");
        let lease = format!("{leases}/{}", node.node_name());
        let both = future::join(self.get(&sender, &lease, false), self.readiness(&sender));
        let (lease, readiness) = self.within(time_limit, both).await?;
        let took = began.elapsed();
        let refusal = Cause::Status(StatusCode::UNAUTHORIZED.as_u16());
        let lease = lease.and_then(|answer| match answer.status {
            StatusCode::OK | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(()),
            other => Err(Cause::Status(other.as_u16())),
        });
        match (lease, &readiness) {
            (Err(cause), _) if cause == refusal => return self.without_certificate(false).await,
            (_, Err(cause)) if *cause == refusal => return self.without_certificate(false).await,
            (Err(_), Err(cause @ Cause::NotReady(_))) => return Err(cause.clone()),
            (lease, _) => lease?,
        }
        self.suspect(Cause::LargePacketsLost);
        let echo = self.get(&sender, "/livez/ping", true);
        self.within(time_limit, echo).await??;
        Ok(readiness.map_or_else(Finding::Unready, |()| Finding::Ready(took)))
    }

    /// Pods' tokens still work when the node's certificate does not. The server ends a connection
    /// after one anonymous request. Where it takes none, a refusal is all that can be had of it,
    /// which will do only if the hub knows why it is refused.
    async fn without_certificate(&self, has_expired: bool) -> Result<Finding, Cause> {
        self.token.lock().take();
        let (sender, handshake) = self.connect(None).await?;
        let asked = self.get(&sender, "/readyz", true);
        let answer = (self.within(Timeouts::at(handshake).exchange(), asked)).await??;
        match answer.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if has_expired => {}
            _ => answer.as_readiness()?,
        }
        Ok(Finding::Ready(handshake))
    }

    async fn readiness(&self, sender: &SendRequest<Body>) -> Result<(), Cause> {
        let mut answer = self.get(sender, "/readyz", false).await?;
        // A cluster may hide it. A server that has not loaded its roles yet refuses discovery too.
        if matches!(answer.status, StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) {
            answer = self.get(sender, "/api", false).await?;
        }
        (answer.as_readiness()).inspect_err(|cause| self.suspect_if_named(cause))
    }

    /// Also returns how long the TLS handshake took. TCP's may have waited for the link's return.
    async fn connect(
        &self,
        key: Option<Arc<CertifiedKey>>,
    ) -> Result<(SendRequest<Body>, Duration), Cause> {
        let began = Instant::now();
        let socket = self.dialer.tcp(&self.route, Arc::default());
        let socket = (self.within(CONNECT_TIMEOUT, socket).await?).map_err(refused)?;
        self.tell(Finding::Connected(began.elapsed()));
        self.suspect(Cause::NoHandshake);
        let began = Instant::now();
        let sender = self.dialer.http2(socket, key);
        let sender = (self.within(HANDSHAKE_TIMEOUT, sender).await?).map_err(refused)?;
        self.tell(Finding::Handshake(began.elapsed()));
        self.suspect(Cause::Stalled);
        Ok((sender, began.elapsed()))
    }

    async fn get(
        &self,
        sender: &SendRequest<Body>,
        path: &str,
        is_padded: bool,
    ) -> Result<Answer, Cause> {
        let exchange = async {
            let mut request = Request::get(self.route.server.locate(&path.parse()?)?)
                .header(USER_AGENT, dial::USER_AGENT)
                .header(ACCEPT, "application/vnd.kubernetes.protobuf, */*");
            if let Some(token) = self.token.lock().clone() {
                request = request.header(AUTHORIZATION, token);
            }
            if is_padded {
                request = request.header(ECHOED_HEADER, PADDING);
            }
            let response = sender.clone().send_request(request.body(body::whole(""))?);
            let (head, body) = response.await?.into_parts();
            let text = Limited::new(body, LONGEST_ANSWER).collect().await?;
            Ok::<_, BoxError>(Answer {
                status: head.status,
                text: String::from_utf8_lossy(&text.to_bytes()).into_owned(),
            })
        };
        (exchange.await).map_err(|cause| Cause::Broken(cause.to_string()))
    }

    async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T, Cause> {
        (timeout(limit, work).await).map_err(|_| self.suspected.lock().clone())
    }

    fn suspect_if_named(&self, cause: &Cause) {
        if matches!(cause, Cause::NotReady(_)) {
            self.suspect(cause.clone());
        }
    }

    fn suspect(&self, cause: Cause) {
        self.suspected.lock().clone_from(&cause);
        self.tell(Finding::Suspects(cause));
    }

    fn tell(&self, finding: Finding) {
        let _ = self.news.try_send(finding);
    }
}

impl Answer {
    /// `/readyz` lists each failed check as `[-]etcd failed: reason withheld`.
    fn as_readiness(&self) -> Result<(), Cause> {
        const MOST_NAMED: usize = 3;
        let is_plain = |name: &&str| name.len() <= 80 && name.bytes().all(|c| c.is_ascii_graphic());
        let lines = self.text.lines();
        let failed = lines.filter_map(|line| line.strip_prefix("[-]")?.split(' ').next());
        let failed: Vec<_> = failed.filter(is_plain).take(MOST_NAMED).collect();
        match self.status {
            StatusCode::OK => Ok(()),
            status if failed.is_empty() => Err(Cause::Status(status.as_u16())),
            _ => Err(Cause::NotReady(failed.join(", "))),
        }
    }
}

fn refused(cause: impl ToString) -> Cause {
    let mut cause = cause.to_string();
    if cause.contains("certificate") {
        cause += "; check the kubeconfig's certificate-authority, the server's name and this machine's clock";
    }
    Cause::Refused(cause)
}
