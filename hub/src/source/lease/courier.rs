//! Carries the kubelet's requests for its lease to the API server, whether or not it still waits.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use holdfast_wire::accept::Encoding;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use tokio::time::timeout;

use super::body::{self as lease_body, LeaseFacts};
use super::memory::Memory;
use crate::body::Payload;
use crate::heartbeat::ProxyEnd;
use crate::message::Fetched;
use crate::uplink::Channel;

/// On a slower link, a kubelet that reads and then writes may lose to its delegates for ever.
const SLOW_LINK: Duration = Duration::from_secs(1);

/// What the kubelet does to its lease.
#[derive(Clone)]
pub(in crate::source) enum Action {
    Read,
    Renew(Encoding, Bytes, LeaseFacts),
}

pub(super) struct Courier {
    pub(super) channel: Channel,
    pub(super) memory: Arc<Memory>,
    pub(super) heartbeat: ProxyEnd,
}

impl Courier {
    /// The API server's answer, if it is one for the kubelet to act on. `is_behind` says that the
    /// answer to an earlier request is still to come.
    pub(super) async fn deliver(
        &self,
        mut head: Parts,
        action: &Action,
        is_behind: bool,
    ) -> Option<Fetched> {
        head.headers.remove(CONTENT_LENGTH);
        let Action::Renew(encoding, original, facts) = action else {
            return self.fetch(&head, Vec::new()).await;
        };
        let is_slow = is_behind || self.channel.timeouts().slowest_round_trip() >= SLOW_LINK;
        if head.method == Method::PUT && is_slow {
            return self.patch(head, facts).await;
        }
        let (testimony, stored) = (self.heartbeat.testimony(), self.memory.stored());
        let rewritten = lease_body::rewrite(*encoding, original, &testimony, stored)?;
        self.fetch(&head, rewritten).await
    }

    /// A patch cannot conflict, and needs no version that only a late answer holds.
    async fn patch(&self, mut head: Parts, renewal: &LeaseFacts) -> Option<Fetched> {
        if !self.memory.is_current() {
            head.method = Method::GET;
            let lease = self.fetch(&head, Vec::new()).await?;
            if lease.success().is_none() {
                return Some(lease);
            }
        }
        head.method = Method::PATCH;
        let merge = HeaderValue::from_static("application/merge-patch+json");
        head.headers.insert(CONTENT_TYPE, merge);
        let patch = lease_body::patch(renewal, &self.heartbeat.testimony(), self.memory.stored());
        self.fetch(&head, patch.to_string().into()).await
    }

    async fn fetch(&self, head: &Parts, body: Vec<u8>) -> Option<Fetched> {
        let exchange = async {
            let reply = self.channel.send(head, Payload::Whole(body.into())).await;
            Fetched::read(reply.ok()?).await
        };
        let outcome = timeout(self.channel.timeouts().unacknowledged(), exchange).await;
        let fetched = outcome.inspect_err(|_| self.channel.reconnect());
        let fetched = fetched.ok().flatten().filter(is_for_the_kubelet);
        self.memory.learn(fetched.as_ref());
        fetched
    }
}

/// The kubelet can mend a conflict or a missing lease, and must learn that it has lost its rights.
/// An error page is not the API server's word on either.
fn is_for_the_kubelet(fetched: &Fetched) -> bool {
    let status = fetched.reply.status();
    let is_verdict = matches!(
        status,
        StatusCode::UNAUTHORIZED
            | StatusCode::FORBIDDEN
            | StatusCode::NOT_FOUND
            | StatusCode::CONFLICT
    );
    fetched.content.is_some() && (status.is_success() || is_verdict)
}
