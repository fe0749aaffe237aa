//! Calls peers. Each call has a connection of its own, so none can hold up a roll call.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use futures::{Stream, StreamExt, TryStreamExt};
use holdfast_core::pool::NodeName;
use holdfast_core::routing::Knowledge;
use holdfast_proto::peer::site_access_client::SiteAccessClient;
use holdfast_proto::peer::{ObjectQuery, Opening, SessionInput};
use holdfast_wire::table::Kind;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout};
use tonic::{Code, Status};

use super::packing::MAX_PACKED;
use crate::answer::Refusal;
use crate::mesh::Link;
use crate::pool::{SiteStatus, Surveyor};
use crate::site_api::own::NOT_CACHED;
use crate::site_api::session::{Input, Session};
use crate::supervisor;

/// Until a peer takes up a question. One that has may need longer for the answer.
const TAKES_UP_WITHIN: Duration = Duration::from_millis(400);
/// The same, for a peer that the pool has not heard lately.
const UNHEARD_TAKES_UP_WITHIN: Duration = Duration::from_millis(200);
const ANSWERS_WITHIN: Duration = Duration::from_secs(5);

/// Each peer's latest answer, compressed.
type LastAnswers = HashMap<(NodeName, Kind), (Instant, Bytes)>;

pub(in crate::site_api) struct Peers {
    surveyor: Surveyor,
    site: watch::Receiver<SiteStatus>,
    knowledge: watch::Receiver<Option<Arc<Knowledge>>>,
    last: Arc<Mutex<LastAnswers>>,
}

/// What has become of the question to one peer.
pub(in crate::site_api) struct Reply {
    pub peer: NodeName,
    pub addresses: Vec<IpAddr>,
    pub is_dead: bool,
    pub refuses: bool,
    /// Its latest answer and that one's age, unless it has refused since.
    pub packed: Option<(Duration, Bytes)>,
    /// Why there is no new one.
    pub problem: Option<String>,
}

impl Peers {
    pub fn new(
        surveyor: Surveyor,
        site: watch::Receiver<SiteStatus>,
        knowledge: watch::Receiver<Option<Arc<Knowledge>>>,
    ) -> Self {
        let last = Arc::default();
        Self {
            surveyor,
            site,
            knowledge,
            last,
        }
    }

    pub async fn ask_all(&self, kind: Kind) -> Vec<Reply> {
        let links = self.surveyor.links().await;
        (self.last.lock()).retain(|(peer, _), _| links.iter().any(|(name, _)| name == peer));
        let site = self.site.borrow().clone();
        let mut dead =
            BTreeSet::from_iter(site.dead.iter().map(|name| NodeName::from(name.as_str())));
        dead.extend(
            self.knowledge
                .borrow()
                .iter()
                .flat_map(|it| it.dead.clone()),
        );
        let (site, dead) = (&site, &dead);
        let asking = links.into_iter().map(|(peer, link)| async move {
            let is_dead = dead.contains(&peer);
            let is_unheard = site.unheard.iter().any(|name| name == peer.as_str());
            let limit = if is_dead || is_unheard {
                UNHEARD_TAKES_UP_WITHIN
            } else {
                TAKES_UP_WITHIN
            };
            let failure = self.ask(&peer, &link, kind, limit).await.err();
            let last = self.last.lock().get(&(peer.clone(), kind)).cloned();
            Reply {
                packed: last.map(|(at, packed)| (at.elapsed(), packed)),
                addresses: link.addresses(),
                peer,
                is_dead,
                refuses: (failure.as_ref()).is_some_and(|it| it.code() == Code::PermissionDenied),
                problem: failure.as_ref().map(explain),
            }
        });
        join_all(asking).await
    }

    /// An answer that comes too late for this question still serves the next.
    async fn ask(
        &self,
        peer: &NodeName,
        link: &Link,
        kind: Kind,
        limit: Duration,
    ) -> Result<(), Status> {
        let mut client =
            SiteAccessClient::new(link.own_channel()).max_decoding_message_size(MAX_PACKED);
        let (last, key) = (self.last.clone(), (peer.clone(), kind));
        let (takes_up, taken_up) = oneshot::channel::<()>();
        let exchange = async move {
            let resource = kind.plural().to_owned();
            let answer = client.list(ObjectQuery { resource }).await;
            drop(takes_up);
            if answer
                .as_ref()
                .is_err_and(|it| it.code() == Code::PermissionDenied)
            {
                last.lock().retain(|(peer, _), _| *peer != key.0);
            }
            let objects = answer?.into_inner().message().await?.ok_or_else(late)?;
            last.lock()
                .insert(key, (Instant::now(), objects.packed.into()));
            Ok(())
        };
        let exchange = supervisor::short_lived(timeout(ANSWERS_WITHIN, exchange));
        timeout(limit, taken_up)
            .await
            .map(drop)
            .map_err(|_| late())?;
        (exchange.await.ok().and_then(Result::ok)).unwrap_or_else(|| Err(late()))
    }

    pub async fn open(
        &self,
        peer: &NodeName,
        opening: Opening,
        input: Input,
    ) -> Result<Session, Refusal> {
        let failed = |status: Status| {
            let words = format!("the pod is on {peer}, {}", explain(&status));
            Refusal::stated(StatusCode::SERVICE_UNAVAILABLE, words)
        };
        let mut links = self.surveyor.links().await.into_iter();
        let (_, link) = links
            .find(|(name, _)| name == peer)
            .ok_or_else(|| failed(late()))?;
        let mut client = SiteAccessClient::new(link.own_channel());
        let output = timeout(ANSWERS_WITHIN, client.open(Outgoing(Some(opening), input))).await;
        let mut output = output
            .unwrap_or_else(|_| Err(late()))
            .map_err(failed)?
            .into_inner();
        let first = output
            .message()
            .await
            .and_then(|it| it.ok_or_else(late))
            .map_err(failed)?;
        if first.refusal_code != 0 {
            let code = u16::try_from(first.refusal_code)
                .ok()
                .filter(|code| *code >= 400);
            let code = code.and_then(|code| StatusCode::from_u16(code).ok());
            let words = format!("on {peer}: {}", first.refusal);
            return Err(Refusal::stated(
                code.unwrap_or(StatusCode::BAD_GATEWAY),
                words,
            ));
        }
        Ok(Session {
            protocol: first.protocol,
            output: output
                .map_ok(|piece| piece.data.into())
                .map_err(io::Error::other)
                .boxed(),
        })
    }
}

/// A type of its own: rustc cannot prove tonic's call `Send` for a bare boxed stream.
struct Outgoing(Option<Opening>, Input);

impl Stream for Outgoing {
    type Item = SessionInput;

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<SessionInput>> {
        let opening = self.0.take();
        let data = match opening {
            Some(_) => Some(Vec::new()),
            None => ready!(self.1.poll_next_unpin(context)).map(Vec::from),
        };
        Poll::Ready(data.map(|data| SessionInput { opening, data }))
    }
}

fn late() -> Status {
    Status::deadline_exceeded("no reply")
}

/// What follows the peer's name in a message.
fn explain(status: &Status) -> String {
    match status.code() {
        Code::Unimplemented => "whose hub is of an earlier release".into(),
        Code::FailedPrecondition => NOT_CACHED.into(),
        Code::PermissionDenied => format!("whose hub refuses ({})", status.message()),
        _ => "whose hub does not answer".into(),
    }
}
