//! WebSocket and SPDY. After the switch the hub only copies bytes.

use http::header::{CONNECTION, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderValue, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::server::Server;
use crate::answer::{Answer, Refusal};
use crate::body::{self, Payload};
use crate::request::Request;
use crate::supervisor;

pub(super) async fn open(
    server: &Server,
    request: &Request,
    payload: Payload,
) -> Result<Answer, Refusal> {
    let mut head = request.head.clone();
    let (client, protocol) = (head.extensions.remove::<OnUpgrade>())
        .zip(request.upgrade.clone())
        .ok_or(Refusal::BadRequest("only HTTP/1.1 can switch protocols"))?;
    (head.headers).insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    head.headers.insert(UPGRADE, protocol);
    let sent = server.channel(request).send_upgrade(&head, payload).await;
    let reply = server.heard(request, sent);
    let mut reply = reply.ok_or_else(|| request.caller.unavailable())?;
    if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
        let (server, caller) = (hyper::upgrade::on(&mut reply), request.caller.clone());
        supervisor::short_lived(async move {
            let _still_open = caller;
            if let Ok((client, server)) = tokio::try_join!(client, server) {
                let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
                let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
            }
        });
    }
    reply.headers_mut().remove(TRANSFER_ENCODING);
    Ok(reply.map(|body| body::holding(body, ())).into())
}
