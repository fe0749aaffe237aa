//! Calls peers: Raft, roll calls, pod reports and the survey.

use std::collections::HashMap;
use std::sync::Arc;

use holdfast_core::pool::{Answer, CALL_TIMEOUT, Call, NodeName, RaftMessage, Refusal, Roster};
use holdfast_core::routing::Bulletin;
use holdfast_proto::peer::peer_client::PeerClient;
use holdfast_proto::peer::unstarted_client::UnstartedClient;
use holdfast_proto::peer::{Question, Report};
use tokio::sync::Semaphore;
use tonic::transport::Channel;
use tonic::{Response, Status};

use super::wire;
use crate::journal::Barrier;
use crate::mesh::{Caller, Link, Links};
use crate::supervisor;

const RAFT_MESSAGES_IN_FLIGHT: usize = 8;

pub struct Peers {
    links: Links,
    raft_slots: HashMap<NodeName, Arc<Semaphore>>,
}

pub struct Peer {
    pub(super) link: Arc<Link>,
    raft_slots: Arc<Semaphore>,
}

impl Peers {
    pub fn new(links: Links) -> Self {
        let raft_slots = HashMap::new();
        Self { links, raft_slots }
    }

    /// Notes where a member has called from.
    pub fn learn(&mut self, caller: Caller) {
        self.links.learn(caller);
    }

    /// `None` if the roster has no such member.
    pub fn get(&mut self, roster: Option<&Arc<Roster>>, name: &NodeName) -> Option<Peer> {
        let link = self.links.to(name, &roster?.member(name)?.addresses)?;
        let slots = || Arc::new(Semaphore::new(RAFT_MESSAGES_IN_FLIGHT));
        let raft_slots = self
            .raft_slots
            .entry(name.clone())
            .or_insert_with(slots)
            .clone();
        Some(Peer { link, raft_slots })
    }

    pub fn prune(&mut self, roster: Option<&Arc<Roster>>) {
        let is_member = |name: &NodeName| roster.is_some_and(|it| it.member(name).is_some());
        self.links.prune(is_member);
        self.raft_slots.retain(|name, _| is_member(name));
    }
}

impl Peer {
    /// Drops the message if the peer does not keep up; Raft sends again.
    pub fn send_raft(self, saved: Barrier, message: RaftMessage) {
        let Ok(slot) = self.raft_slots.clone().try_acquire_owned() else {
            return;
        };
        supervisor::short_lived(async move {
            saved.passed().await;
            let message = wire::raft_to_wire(message);
            let sent = self.ask(|mut peer| async move { peer.step(message).await });
            sent.await.ok();
            drop(slot);
        });
    }

    /// `None` if no reply came.
    pub async fn roll_call(self, call: Call) -> Option<Result<Answer, Refusal>> {
        let call = wire::call_to_wire(call);
        let reply = self.ask(|mut peer| async move { peer.roll_call(call).await });
        match reply.await {
            Ok(answer) => Some(Ok(wire::answer_from_wire(answer))),
            Err(status) => wire::refusal_from_wire(&status).map(Err),
        }
    }

    /// `None` if no reply came.
    pub async fn exchange(self, bulletin: Bulletin) -> Option<Bulletin> {
        let bulletin = wire::bulletin_to_wire(bulletin);
        let reply = self.ask(|mut peer| async move { peer.exchange(bulletin).await });
        reply.await.ok().map(wire::bulletin_from_wire)
    }

    /// `None` if no reply came.
    pub async fn report(self) -> Option<Report> {
        let reply = self.ask(|mut peer| async move { peer.survey(Question {}).await });
        reply.await.ok()
    }

    /// `None` if it does not say.
    pub async fn unstarted_pods(self) -> Option<Vec<String>> {
        let asking = |channel| async { UnstartedClient::new(channel).list(Question {}).await };
        let reply = self.link.call(CALL_TIMEOUT, asking).await;
        reply.ok().map(|it| it.uids)
    }

    /// Whether its kubelet answers on `port`.
    pub async fn knock(self, port: u16) -> bool {
        self.link.answers_tls_on(port).await
    }

    async fn ask<T, F>(&self, request: impl FnOnce(PeerClient<Channel>) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let through = |channel| {
            request(PeerClient::new(channel).max_decoding_message_size(wire::MAX_MESSAGE_BYTES))
        };
        self.link.call(CALL_TIMEOUT, through).await
    }
}
