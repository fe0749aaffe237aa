//! WebSocket and SPDY. After the switch the hub only copies bytes.

use http::header::{CONNECTION, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderValue, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::exchange::Exchange;
use super::reply::{Refusal, Reply};
use crate::body::{self, Payload};

pub(super) async fn tunnel(mut exchange: Exchange, payload: Payload) -> Result<Reply, Refusal> {
    let client = exchange.head.extensions.remove::<OnUpgrade>();
    let (client, protocol) = client
        .zip(exchange.upgrade.take())
        .ok_or(Refusal::BadRequest("only HTTP/1.1 can switch protocols"))?;
    let slot = exchange
        .proxy
        .open_requests
        .clone()
        .try_acquire_owned()
        .map_err(|_| Refusal::Busy)?;
    exchange
        .head
        .headers
        .insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    exchange.head.headers.insert(UPGRADE, protocol);
    let sent = exchange
        .channel()
        .send_upgrade(&exchange.head, payload)
        .await;
    let mut reply = sent.map_err(|_| exchange.unavailable())?;
    if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
        let server = hyper::upgrade::on(&mut reply);
        tokio::spawn(async move {
            let _slot = slot;
            if let Ok((client, server)) = tokio::try_join!(client, server) {
                let _ = tokio::io::copy_bidirectional(
                    &mut TokioIo::new(client),
                    &mut TokioIo::new(server),
                )
                .await;
            }
        });
    }
    reply.headers_mut().remove(TRANSFER_ENCODING);
    Ok(reply.map(|body| body::holding(body, ())))
}
