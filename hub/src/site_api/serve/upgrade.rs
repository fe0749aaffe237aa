//! The client's side of an exec or a port-forward.

use futures::{StreamExt, TryStreamExt, stream};
use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use tokio::io::AsyncWriteExt;
use tokio::sync::oneshot;

use crate::answer::{Answer, Content, Refusal};
use crate::request::Request;
use crate::site_api::session::{Input, SPDY, Session, received};
use crate::{body, supervisor};

/// A connection that will switch to SPDY once the session is open.
pub(super) struct Upgrade {
    connection: OnUpgrade,
    input: oneshot::Sender<Input>,
}

impl Upgrade {
    /// Also gives what the client will send. Refused a WebSocket, `kubectl` asks again with SPDY.
    pub(super) fn of(request: &Request) -> Result<(Self, Input), Refusal> {
        let is_spdy = request.upgrade.as_ref().is_some_and(|it| it == SPDY);
        let connection = request
            .head
            .extensions
            .get::<OnUpgrade>()
            .filter(|_| is_spdy);
        let connection = connection
            .ok_or(Refusal::BadRequest("site access streams only over SPDY"))?
            .clone();
        let (input, later) = oneshot::channel();
        let later =
            stream::once(later).flat_map(|input| input.unwrap_or_else(|_| stream::empty().boxed()));
        Ok((Self { connection, input }, later.boxed()))
    }

    pub(super) fn join(self, mut session: Session) -> Result<Answer, Refusal> {
        let mut answer = Answer::from_cache(Timestamp::now(), Content::Opaque(body::whole("")));
        let (headers, chosen) = (&mut answer.head.headers, session.protocol.parse());
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static(SPDY));
        headers.insert(
            Session::PROTOCOL_HEADER,
            chosen.map_err(|_| Refusal::BadUpstream)?,
        );
        supervisor::short_lived(async move {
            let connection = TokioIo::new(self.connection.await.ok()?);
            let (from_client, mut to_client) = tokio::io::split(connection);
            self.input.send(received(from_client)).ok()?;
            while let Ok(Some(piece)) = session.output.try_next().await {
                to_client.write_all(&piece).await.ok()?;
                to_client.flush().await.ok()?;
            }
            to_client.shutdown().await.ok()
        });
        Ok(answer.with_status(StatusCode::SWITCHING_PROTOCOLS))
    }
}
