//! Gives up on a read that the cache can answer, and on a body that has stalled for good.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use http::{Response, StatusCode, Uri};
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::state::Error;
use crate::body::{self, Body};

/// How many times the patience for an answer a body may rest.
const BODY_PATIENCE: u32 = 15;

pub(super) async fn or_fallback(
    target: &Uri,
    answer: impl Future<Output = Result<Response<Body>, Error>>,
    patience: Duration,
    has_fallback: impl Fn() -> bool,
) -> Result<Response<Body>, Error> {
    let mut answer = pin!(answer);
    let response = loop {
        match timeout(patience, &mut answer).await {
            Ok(response) => break response?,
            Err(_) if has_fallback() => return Err(Error::Connection("no answer in time".into())),
            Err(_) => {}
        }
    };
    let status = response.status();
    if (status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS) && has_fallback() {
        return Err(Error::Connection(format!("it answers {status}").into()));
    }
    if may_rest(target) {
        return Ok(response);
    }
    Ok(response.map(|body| unless_stalled(body, patience * BODY_PATIENCE)))
}

/// Whether the answer is a stream, which is silent for as long as nothing happens.
fn may_rest(target: &Uri) -> bool {
    let mut query = form_urlencoded::parse(target.query().unwrap_or_default().as_bytes());
    let is_off = |value: &str| value == "0" || value.eq_ignore_ascii_case("false");
    query.any(|(key, value)| matches!(&*key, "watch" | "follow") && !is_off(&value))
        || (target.path().split('/')).any(|part| matches!(part, "watch" | "proxy"))
}

fn unless_stalled(body: Body, limit: Duration) -> Body {
    let chunks = futures::stream::try_unfold(body.into_data_stream(), move |mut rest| async move {
        let chunk = timeout(limit, rest.next()).await?.transpose()?;
        Ok(chunk.map(|chunk| (chunk, rest)))
    });
    body::streamed(chunks)
}
