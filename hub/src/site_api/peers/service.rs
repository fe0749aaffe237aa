//! Answers a peer, as far as this node's own copy of `siteAccess` allows.

use std::future::ready;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use holdfast_proto::peer::site_access_server::{SiteAccess, SiteAccessServer};
use holdfast_proto::peer::{ObjectQuery, Objects, SessionInput, SessionOutput};
use holdfast_wire::table::Kind;
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status, Streaming};

use super::packing;
use crate::answer::Refusal;
use crate::mesh::{Caller, Services};
use crate::site_api::entry::aside;
use crate::site_api::own::OwnNode;
use crate::site_api::policy::{Asker, Policy, Reach};
use crate::site_api::redact::redact;
use crate::site_api::session::Sessions;

const MAX_INPUT: usize = 256 << 10;

#[derive(Clone)]
pub(in crate::site_api) struct Answers {
    own: Arc<OwnNode>,
    policy: Policy,
    sessions: Arc<Sessions>,
    /// However many peers ask, one list is made at a time.
    turn: Arc<Semaphore>,
}

impl Answers {
    pub fn offer(
        own: Arc<OwnNode>,
        policy: Policy,
        sessions: Arc<Sessions>,
        services: &mut Services,
    ) {
        let turn = Arc::new(Semaphore::new(1));
        let answers = Self {
            own,
            policy,
            sessions,
            turn,
        };
        services.add(SiteAccessServer::new(answers).max_decoding_message_size(MAX_INPUT));
    }

    async fn objects(self, kind: Kind, reach: Reach) -> Result<Objects, Status> {
        let _turn = self.turn.acquire().await;
        let mut objects = self.own.objects(kind).await.map_err(unavailable)?;
        if self.own.lacks(kind) {
            return Err(Status::failed_precondition("they are not cached"));
        }
        let packed = aside(move || {
            if reach < Reach::Everything {
                objects.iter_mut().for_each(|object| redact(kind, object));
            }
            packing::pack(objects.into_iter())
        });
        let packed = packed.await.map_err(unavailable)??;
        Ok(Objects { packed })
    }
}

#[tonic::async_trait]
impl SiteAccess for Answers {
    type ListStream = BoxStream<'static, Result<Objects, Status>>;
    type OpenStream = BoxStream<'static, Result<SessionOutput, Status>>;

    async fn list(
        &self,
        request: Request<ObjectQuery>,
    ) -> Result<Response<Self::ListStream>, Status> {
        let asker = Asker::Peer(Caller::of(&request)?.node);
        let reach = self.policy.require(&asker, Reach::Status);
        let reach = reach.map_err(|refusal| Status::permission_denied(refusal.words().1))?;
        let kind = Kind::ALL
            .into_iter()
            .find(|kind| kind.plural() == request.get_ref().resource);
        let kind = kind.ok_or_else(|| Status::unimplemented("this hub lists no such resource"))?;
        Ok(Response::new(
            stream::once(self.clone().objects(kind, reach)).boxed(),
        ))
    }

    async fn open(
        &self,
        request: Request<Streaming<SessionInput>>,
    ) -> Result<Response<Self::OpenStream>, Status> {
        let asker = Asker::Peer(Caller::of(&request)?.node);
        let mut input = request.into_inner();
        let opening = input.message().await?.and_then(|first| first.opening);
        let opening =
            opening.ok_or_else(|| Status::invalid_argument("a session begins with its opening"))?;
        let input = input.scan((), |(), piece| ready(piece.ok().map(|it| it.data.into())));
        let sessions = self.sessions.clone();
        let output = stream::once(async move {
            let mut first = SessionOutput::default();
            let rest = match sessions.open(opening, asker, input.boxed()).await {
                Ok(session) => {
                    first.protocol = session.protocol;
                    session.output
                }
                Err(refusal) => {
                    let (code, words) = refusal.words();
                    (first.refusal_code, first.refusal) = (code.as_u16().into(), words);
                    stream::empty().boxed()
                }
            };
            let piece = |data: std::io::Result<bytes::Bytes>| {
                let data = data?.into();
                Ok(SessionOutput {
                    data,
                    ..SessionOutput::default()
                })
            };
            stream::iter([Ok(first)]).chain(rest.map(piece))
        });
        Ok(Response::new(output.flatten().boxed()))
    }
}

fn unavailable(refusal: Refusal) -> Status {
    Status::unavailable(refusal.words().1)
}
