//! Writes an answer in the encoding that its client asked for.
//!
//! What came in that encoding and was not rewritten leaves as the bytes that came.

mod conversion;
mod list;

use futures::{StreamExt, TryStreamExt};
use holdfast_proto::names::CACHE_HEADER;
use holdfast_wire::accept::Encoding;
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::response::Parts;

use self::conversion::Losses;
use crate::answer::{Answer, Content, Events, Frame, Origin, Refusal, Single};
use crate::body::{self, Body, Reply};
use crate::request::Request;

pub(crate) async fn answer(request: &Request, answer: Answer) -> Result<Reply, Refusal> {
    let Answer {
        mut head,
        origin,
        content,
    } = answer;
    let mut losses = Losses::default();
    let body = match content {
        Content::Opaque(body)
        | Content::Object(Single {
            verbatim: Some(body),
            ..
        }) => body,
        Content::Arriving(_, chunks) => body::streamed(chunks.map_ok(|chunk| chunk.bytes)),
        Content::Object(Single {
            type_meta, item, ..
        }) => {
            let encoding = conversion::wanted(request, origin, item.encoding, &type_meta);
            let item = losses.convert(&type_meta, item, encoding);
            describe(&mut head, origin, encoding.media_type());
            body::whole(
                item.ok_or(Refusal::NotCached)?
                    .object()
                    .enveloped(&type_meta),
            )
        }
        Content::Page(page) => {
            let encoding = conversion::wanted(request, origin, page.encoding, &page.member_type());
            let lengths = Box::pin(losses.measure(&request.caller, &page, encoding)).await;
            describe(&mut head, origin, encoding.media_type());
            list::body(page, encoding, lengths.ok_or(Refusal::NotCached)?)
        }
        Content::Events(events) => {
            let encoding = events.representation.encoding;
            if let Some(page) = &events.to_convert {
                let lengths = Box::pin(losses.measure(&request.caller, page, encoding)).await;
                lengths.ok_or(Refusal::NotCached)?;
            }
            describe(&mut head, origin, encoding.stream_type());
            frames(events)
        }
    };
    if let Origin::Cache(confirmed) = origin {
        let age = format!("age={}", crate::cache::age(confirmed).as_secs());
        if let Ok(age) = age.parse() {
            head.headers.insert(CACHE_HEADER, age);
        }
        losses.warn(&mut head.headers);
    }
    Ok(Reply::from_parts(head, body))
}

pub(crate) fn refusal(refusal: &Refusal) -> Reply {
    let (code, status) = refusal.status();
    let mut reply = Reply::new(body::whole(format!("{status}\n")));
    *reply.status_mut() = code;
    let (headers, json) = (reply.headers_mut(), Encoding::Json.media_type());
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(json));
    // Not on a 503: client-go would then block its caller through ten retries.
    if matches!(refusal, Refusal::OverShare(_)) {
        headers.insert(RETRY_AFTER, HeaderValue::from(1));
    }
    reply
}

/// For a body that the hub writes itself, uncompressed.
fn describe(head: &mut Parts, origin: Origin, media_type: &'static str) {
    match origin {
        Origin::Cache(_) => {
            (head.headers).insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        }
        Origin::Server => {
            head.headers.remove(CONTENT_LENGTH);
            head.headers.remove(CONTENT_ENCODING);
        }
    }
}

fn frames(events: Events) -> Body {
    let encoding = events.representation.encoding;
    body::streamed(events.frames.map(move |frame| match frame? {
        Frame::Opaque(bytes) => Ok(bytes),
        Frame::Event(mut notice) => {
            if let Some(bytes) = notice.verbatim {
                return Ok(bytes);
            }
            let item = Losses::default().convert(&notice.type_meta, notice.item, encoding);
            notice.item = item.ok_or("a cached object cannot be converted")?;
            Ok(notice.event().frame())
        }
    }))
}
