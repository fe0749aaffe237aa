//! One response of the API server to a watch, split into whole frames.

use bytes::Bytes;
use holdfast_wire::accept::Encoding;
use holdfast_wire::inflate::Inflater;
use holdfast_wire::watch::FrameReader;
use http_body_util::BodyExt;
use tower::BoxError;

use crate::body::Body;

pub(in crate::source) struct UpstreamWatch {
    body: Body,
    inflater: Inflater,
    /// `None` past a frame that is too large or makes no sense.
    frames: Option<FrameReader>,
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
        }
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
            let chunk = (self.body.frame().await?)
                .and_then(|frame| Ok(self.inflater.feed(frame.into_data().unwrap_or_default())?));
            match (chunk, &mut self.frames) {
                (Ok(chunk), Some(frames)) => frames.feed(&chunk),
                (chunk, _) => return Some(chunk.map(Piece::Unframed)),
            }
        }
    }
}
