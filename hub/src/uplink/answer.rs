//! The body of an answer, watched for progress: a slow one is never broken, a stalled one fails.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::future::BoxFuture;
use holdfast_core::uplink::Doubt;
use http::Uri;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tower::BoxError;

use super::connection::Connection;
use super::link::Link;

type Next = Option<Result<Frame<Bytes>, BoxError>>;

pub(super) struct Answer {
    body: Incoming,
    link: Arc<Link>,
    pub(super) connection: Arc<Connection>,
    is_stream: bool,
    first: Option<Frame<Bytes>>,
    /// While the reader waits: a way to say that it no longer does, and the watch over its wait.
    waiting: Option<(oneshot::Sender<()>, BoxFuture<'static, ()>)>,
}

impl Answer {
    pub(super) fn new(
        body: Incoming,
        target: &Uri,
        link: Arc<Link>,
        connection: Arc<Connection>,
    ) -> Self {
        Self {
            body,
            link,
            connection,
            is_stream: is_stream(target),
            first: None,
            waiting: None,
        }
    }

    /// Waits for the first bytes, unless they may take for ever. A link that drops large packets
    /// lets the head through.
    pub(super) async fn begin(&mut self) -> Result<(), BoxError> {
        if !self.is_stream && !self.body.is_end_stream() {
            self.first = poll_fn(|context| self.poll_next(context))
                .await
                .transpose()?;
        }
        Ok(())
    }

    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Next> {
        if let Poll::Ready(next) = Pin::new(&mut self.body).poll_frame(context) {
            if let Some((arrived, mut watch)) = self.waiting.take() {
                // Lets it report an answer that came late.
                drop(arrived);
                let _ = watch.as_mut().poll(context);
            }
            if matches!(next, Some(Err(_))) {
                self.link.doubt(&self.connection.route, Doubt::Failure);
            }
            return Poll::Ready(next.map(|frame| Ok(frame?)));
        }
        if self.is_stream {
            return Poll::Pending;
        }
        let (_, watch) = self.waiting.get_or_insert_with(|| {
            let (arrived, arrival) = oneshot::channel();
            let watch = until_stalled(self.link.clone(), self.connection.clone(), arrival);
            (arrived, Box::pin(watch))
        });
        ready!(watch.as_mut().poll(context));
        self.waiting = None;
        Poll::Ready(Some(Err("the API server's answer has stalled".into())))
    }
}

async fn until_stalled(link: Arc<Link>, on: Arc<Connection>, arrival: oneshot::Receiver<()>) {
    let arrival = link.expect(&on.route, &on.pulse, arrival);
    let _ = timeout(link.timeouts().stall(), arrival).await;
}

impl Body for Answer {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Next> {
        match self.first.take() {
            Some(frame) => Poll::Ready(Some(Ok(frame))),
            None => self.poll_next(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let held = self.first.as_ref().and_then(Frame::data_ref);
        let held = held.map_or(0, |bytes| bytes.len() as u64);
        match self.body.size_hint().exact() {
            Some(rest) => SizeHint::with_exact(rest.saturating_add(held)),
            None => SizeHint::default(),
        }
    }
}

/// Whether the answer is silent for as long as nothing happens.
fn is_stream(target: &Uri) -> bool {
    let mut query = form_urlencoded::parse(target.query().unwrap_or_default().as_bytes());
    let is_off = |value: &str| value == "0" || value.eq_ignore_ascii_case("false");
    query.any(|(key, value)| matches!(&*key, "watch" | "follow") && !is_off(&value))
        || (target.path().split('/')).any(|part| matches!(part, "watch" | "proxy"))
}
