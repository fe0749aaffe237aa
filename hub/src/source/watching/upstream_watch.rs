//! One response of the API server to a watch, split into whole frames.

use bytes::Bytes;
use futures::FutureExt;
use holdfast_core::Moment;
use holdfast_core::batching::{Batching, WINDOW};
use holdfast_wire::accept::Encoding;
use holdfast_wire::inflate::Inflater;
use holdfast_wire::request::Resource;
use holdfast_wire::watch::FrameReader;
use http_body_util::BodyExt;
use tokio::time::{Instant, sleep_until};
use tower::BoxError;

use crate::body::Body;
use crate::source::deferral;

pub(in crate::source) struct UpstreamWatch {
    body: Body,
    inflater: Inflater,
    /// `None` past a frame that is too large or makes no sense.
    frames: Option<FrameReader>,
    batches: Option<Batches>,
}

struct Batches {
    batching: Batching,
    origin: Instant,
    paused_until: Option<Instant>,
}

pub(in crate::source) enum Piece {
    Whole(Bytes),
    /// Bytes in which the ends of frames can no longer be found.
    Unframed(Bytes),
}

impl UpstreamWatch {
    pub(in crate::source) fn new(body: Body, inflater: Inflater, encoding: Encoding) -> Self {
        Self {
            body,
            inflater,
            frames: Some(FrameReader::new(encoding)),
            batches: None,
        }
    }

    /// For a watch of the API server's own, so that no event waits twice. Only Services and their
    /// endpoints come in batches: their readers gather changes for far longer themselves.
    pub(in crate::source) fn batch_if_busy(&mut self, resource: &Resource) {
        self.batches = deferral::covers_for_all(resource).then(|| Batches {
            batching: Batching::default(),
            origin: Instant::now(),
            paused_until: None,
        });
    }

    /// Whether the reader stands between two frames, so that another stream may follow.
    pub(in crate::source) fn is_framed(&self) -> bool {
        self.frames.is_some()
    }

    /// `None` when the server has ended the watch. Nothing is lost if this is cancelled.
    pub(in crate::source) async fn next(&mut self) -> Option<Result<Piece, BoxError>> {
        loop {
            match self.frames.as_mut().map(FrameReader::next_frame) {
                Some(Ok(Some(frame))) => return Some(Ok(Piece::Whole(frame))),
                Some(Err(_)) => return Some(Ok(Piece::Unframed(self.frames.take()?.take_rest()))),
                Some(Ok(None)) | None => {}
            }
            let chunk = match &mut self.batches {
                Some(batches) => batches.read(&mut self.body).await?,
                None => read(&mut self.body).await?,
            };
            let chunk = chunk.and_then(|chunk| Ok(self.inflater.feed(chunk)?));
            match (chunk, &mut self.frames) {
                (Ok(chunk), Some(frames)) => frames.feed(&chunk),
                (chunk, _) => return Some(chunk.map(Piece::Unframed)),
            }
        }
    }
}

impl Batches {
    async fn read(&mut self, body: &mut Body) -> Option<Result<Bytes, BoxError>> {
        let chunk = loop {
            if let Some(until) = self.paused_until {
                sleep_until(until).await;
                self.paused_until = None;
            }
            if let Some(chunk) = read(body).now_or_never() {
                break chunk?;
            }
            let now = Instant::now();
            match self
                .batching
                .poll_pause(Moment::after_origin(now - self.origin))
            {
                true => self.paused_until = Some(now + WINDOW),
                false => break read(body).await?,
            }
        };
        Some(chunk.inspect(|bytes| self.batching.handle_bytes(bytes.len())))
    }
}

async fn read(body: &mut Body) -> Option<Result<Bytes, BoxError>> {
    Some((body.frame().await?).map(|frame| frame.into_data().unwrap_or_default()))
}
