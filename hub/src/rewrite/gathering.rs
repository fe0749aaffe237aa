//! Waits for all of a page. A protobuf list starts with its length, so one that may change cannot
//! be sent on as it comes.

use bytes::Bytes;
use futures::{StreamExt, stream};

use crate::answer::{Chunk, Content, Member, Page, Refusal};

/// Past this many bytes as they came, a page that is not yet known to change passes as it is.
const MAX_HELD_BACK: usize = 32 << 20;

pub(super) struct Gathered {
    pub(super) page: Page,
    /// The chunks that it came in, while it may yet turn out to need no change.
    verbatim: Option<Vec<Bytes>>,
}

/// The page that `content` is, or else the content to send as it is. `will_change` may tell from
/// one member that the bytes need not be kept.
pub(super) async fn gather(
    content: Content,
    will_change: impl Fn(&Member) -> bool,
) -> Result<Result<Gathered, Content>, Refusal> {
    let (encoding, mut chunks) = match content {
        Content::Arriving(encoding, chunks) => (encoding, chunks),
        Content::Page(page) => {
            let verbatim = None;
            return Ok(Ok(Gathered { page, verbatim }));
        }
        other => return Ok(Err(other)),
    };
    let (mut verbatim, mut members, mut head, mut held) = (Some(Vec::new()), Vec::new(), None, 0);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Refusal::BadUpstream)?;
        verbatim.take_if(|_| chunk.members.iter().any(&will_change));
        members.extend(chunk.members);
        head = head.or(chunk.head);
        if let Some(came) = &mut verbatim {
            held += chunk.bytes.len();
            came.push(chunk.bytes);
        }
        if let Some(came) = verbatim.take_if(|_| held > MAX_HELD_BACK) {
            let all = again(came).chain(chunks).boxed();
            return Ok(Err(Content::Arriving(encoding, all)));
        }
    }
    let Some(head) = head else {
        let came = verbatim.ok_or(Refusal::BadUpstream)?;
        return Ok(Err(Content::Arriving(encoding, again(came).boxed())));
    };
    let page = Page {
        head: *head,
        encoding,
        members,
    };
    Ok(Ok(Gathered { page, verbatim }))
}

impl Gathered {
    pub(super) fn into_content(self, is_changed: bool) -> Content {
        match self.verbatim.filter(|_| !is_changed) {
            Some(came) => Content::Arriving(self.page.encoding, again(came).boxed()),
            None => Content::Page(self.page),
        }
    }
}

fn again(came: Vec<Bytes>) -> impl futures::Stream<Item = Result<Chunk, tower::BoxError>> {
    stream::iter(came).map(|bytes| {
        Ok(Chunk {
            bytes,
            ..Chunk::default()
        })
    })
}
