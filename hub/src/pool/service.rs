//! Answers peers: Raft, roll calls, pod reports and the survey.

use holdfast_core::pool::Refusal;
use holdfast_proto::peer;
use holdfast_proto::peer::peer_server::{Peer, PeerServer};
use tokio::sync::{mpsc, oneshot};
use tonic::{Request, Response, Status};

use super::input::Input;
use super::survey::Surveyor;
use super::wire;
use crate::mesh::{Caller, Services};

pub fn offer(services: &mut Services, inbox: mpsc::Sender<Input>, surveyor: Surveyor) {
    let server = PeerServer::new(Answers { inbox, surveyor });
    services.add(server.max_decoding_message_size(wire::MAX_MESSAGE_BYTES));
}

struct Answers {
    inbox: mpsc::Sender<Input>,
    surveyor: Surveyor,
}

impl Answers {
    async fn ask<T>(
        &self,
        input: impl FnOnce(oneshot::Sender<Result<T, Refusal>>) -> Input,
    ) -> Result<T, Status> {
        let stopping = || Status::unavailable("the hub is stopping");
        let (reply, replied) = oneshot::channel();
        let sent = self.inbox.send(input(reply)).await;
        sent.map_err(|_| stopping())?;
        replied
            .await
            .map_err(|_| stopping())?
            .map_err(wire::refusal_to_wire)
    }
}

#[tonic::async_trait]
impl Peer for Answers {
    async fn step(
        &self,
        request: Request<peer::RaftMessage>,
    ) -> Result<Response<peer::Received>, Status> {
        let caller = Caller::of(&request)?;
        let message = wire::raft_from_wire(request.into_inner());
        self.ask(|reply| Input::Raft(caller, message, reply))
            .await?;
        Ok(Response::new(peer::Received {}))
    }

    async fn exchange(
        &self,
        request: Request<peer::Bulletin>,
    ) -> Result<Response<peer::Bulletin>, Status> {
        let caller = Caller::of(&request)?;
        let bulletin = wire::bulletin_from_wire(request.into_inner());
        let reply = self
            .ask(|reply| Input::Bulletin(caller, bulletin, reply))
            .await?;
        let reply = reply.ok_or_else(|| Status::unavailable("the members have just changed"))?;
        Ok(Response::new(wire::bulletin_to_wire(reply)))
    }

    async fn survey(
        &self,
        request: Request<peer::Question>,
    ) -> Result<Response<peer::Report>, Status> {
        let report = self.surveyor.report_to(&Caller::of(&request)?.node);
        let refusal = || {
            wire::refusal_to_wire(Refusal {
                kubelet_alive: false,
            })
        };
        report.map(Response::new).ok_or_else(refusal)
    }

    async fn roll_call(
        &self,
        request: Request<peer::Call>,
    ) -> Result<Response<peer::Answer>, Status> {
        let caller = Caller::of(&request)?;
        let call = wire::call_from_wire(request.into_inner())
            .map_err(|error| Status::invalid_argument(format!("bad roster: {error}")))?;
        let answer = self.ask(|reply| Input::Call(caller, call, reply)).await?;
        Ok(Response::new(wire::answer_to_wire(answer)))
    }
}
