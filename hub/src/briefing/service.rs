//! Answers a cut-off peer's query, once there is something new to say.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::routing::Register;
use holdfast_proto::evictions::EvictionNotice;
use holdfast_proto::peer::briefings_server::{Briefings, BriefingsServer};
use holdfast_proto::peer::{Briefing, Query};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tonic::{Request, Response, Status};

use super::wire;
use crate::mesh::{Caller, Services};
use crate::pod_reports::REGISTER_CHECK;
use crate::pool::SiteStatus;
use crate::uplink::Uplink;

/// The longest that a query waits for news.
pub(super) const HOLD: Duration = Duration::from_secs(10);

pub(super) struct Answers {
    pub(super) site: watch::Receiver<SiteStatus>,
    pub(super) settled_uplink: watch::Receiver<Uplink>,
    pub(super) register: watch::Sender<Option<Arc<Register>>>,
    pub(super) notice: watch::Receiver<Option<EvictionNotice>>,
}

impl Answers {
    pub(super) fn offer(self, services: &mut Services) {
        services.add(BriefingsServer::new(self).max_decoding_message_size(1024));
    }

    fn admit(&self, caller: &Caller) -> Result<(), Status> {
        let is_member = (self.site.borrow().members.iter()).any(|it| it == caller.node.as_str());
        let refusal = || Status::permission_denied("the caller is not of this hub's pool");
        is_member.then_some(()).ok_or_else(refusal)
    }
}

#[tonic::async_trait]
impl Briefings for Answers {
    async fn brief(&self, request: Request<Query>) -> Result<Response<Briefing>, Status> {
        let (caller, held) = (Caller::of(&request)?, request.get_ref().held);
        self.admit(&caller)?;
        let is_kept_current = self.register.receiver_count() > 0;
        let (mut register, mut notice) = (self.register.subscribe(), self.notice.clone());
        let is_frozen = || *self.settled_uplink.borrow() != Uplink::Up;
        if !is_kept_current && !is_frozen() {
            sleep(REGISTER_CHECK).await;
        }
        let deadline = Instant::now() + HOLD;
        loop {
            self.admit(&caller)?;
            let pods = register.borrow_and_update().clone();
            let evictions = notice.borrow_and_update().clone();
            let mut digest = DefaultHasher::new();
            (&pods, evictions.as_ref().map(|it| &it.statement)).hash(&mut digest);
            let mut briefing = Briefing {
                digest: digest.finish(),
                frozen: is_frozen(),
                ..Briefing::default()
            };
            if briefing.digest != held {
                briefing.register = pods.as_deref().map(wire::register_to_wire);
                briefing.evictions = evictions.map(wire::notice_to_wire);
            }
            if briefing.digest != held || briefing.frozen || Instant::now() >= deadline {
                return Ok(Response::new(briefing));
            }
            tokio::select! {
                Ok(()) = register.changed() => {}
                Ok(()) = notice.changed() => {}
                () = sleep_until(deadline) => {}
            }
        }
    }
}
