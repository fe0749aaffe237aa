//! A feed's way from the member that holds it to the others of its pool.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use holdfast_core::pool::NodeName;
use holdfast_proto::peer::shared_feed_client::SharedFeedClient;
use holdfast_proto::peer::shared_feed_server::{SharedFeed, SharedFeedServer};
use holdfast_proto::peer::{FeedChunk, FeedRequest};
use holdfast_wire::Version;
use holdfast_wire::accept::Encoding;
use holdfast_wire::request::{Resource, Scope};
use tokio::time::timeout;
use tonic::{Request, Response, Status};

use super::mirror::Supply;
use super::registry::SharedFeeds;
use super::replies::{Cursor, ReaderFilter, Snapshot};
use super::scopes;
use crate::body::{self, Body};
use crate::cache::Narrowing;
use crate::mesh::{Caller, Services};
use crate::pool::Surveyor;
use crate::sharing::Sharing;

const SIGN_OF_LIFE: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(3);
/// A batch of the largest objects that the API server stores.
const LARGEST_CHUNK: usize = 64 << 20;

type Chunks = BoxStream<'static, Result<FeedChunk, Status>>;

impl SharedFeeds {
    /// Also adds what it answers peers to `services`.
    pub(crate) fn offered(
        node_name: &str,
        sharing: Sharing,
        surveyor: Surveyor,
        services: &mut Services,
    ) -> Arc<Self> {
        let feeds = Arc::new(Self::new(node_name, sharing, surveyor));
        services.add(SharedFeedServer::new(Answers(feeds.clone())));
        feeds
    }
}

/// The peer's list, or its events after a version, in protobuf. The body fails if it falls silent.
pub(super) async fn read(
    feeds: &SharedFeeds,
    peer: &str,
    scope: &Scope,
    after: Option<Version>,
) -> Result<Body, Status> {
    let link = feeds
        .surveyor
        .link_to(peer)
        .await
        .ok_or(Status::not_found("no such peer"))?;
    let mut client =
        SharedFeedClient::new(link.own_channel()).max_decoding_message_size(LARGEST_CHUNK);
    let request = FeedRequest {
        api_version: scope.resource.api_version.clone(),
        plural: scope.resource.plural.clone(),
        after,
    };
    let chunks = timeout(SILENCE, client.read(request)).await;
    let chunks = chunks
        .map_err(|_| Status::deadline_exceeded("no reply"))??
        .into_inner();
    let chunks = stream::try_unfold((chunks, client), async |(mut chunks, client)| {
        let chunk = timeout(SILENCE, chunks.message()).await??;
        Ok(chunk.map(|it| (it.data.into(), (chunks, client))))
    });
    Ok(body::streamed(chunks))
}

struct Answers(Arc<SharedFeeds>);

#[tonic::async_trait]
impl SharedFeed for Answers {
    type ReadStream = Chunks;

    async fn read(&self, request: Request<FeedRequest>) -> Result<Response<Chunks>, Status> {
        let (peer, sharing) = (Caller::of(&request)?.node, self.0.sharing.clone());
        let FeedRequest {
            api_version,
            plural,
            after,
        } = request.into_inner();
        let scope = scopes::whole(Resource {
            api_version,
            plural,
        });
        let not_held = || Status::not_found("this hub does not hold that feed");
        let is_shared = sharing.has_member(&peer) && self.0.is_pooled(&scope);
        let feed = self
            .0
            .covering(&scope)
            .filter(|_| is_shared)
            .ok_or_else(not_held)?;
        let (type_meta, snapshot) = {
            let mirror = feed.mirror.borrow();
            let content = mirror
                .content
                .as_ref()
                .filter(|it| it.encoding == Encoding::Protobuf);
            match (&mirror.supply, content) {
                (Supply::Server, Some(content)) => (
                    content.type_meta.clone(),
                    after.is_none().then(|| Snapshot::of(content)),
                ),
                (Supply::Seeking | Supply::Parked, _) => {
                    return Err(Status::aborted("the feed has no source yet"));
                }
                _ => return Err(not_held()),
            }
        };
        let cursor = after.map(|version| Cursor::after(&feed, version));
        let filter = ReaderFilter {
            feed,
            narrowing: Narrowing::default(),
            type_meta,
            encoding: Encoding::Protobuf,
            bookmarks: true,
        };
        let chunks = match cursor {
            Some(cursor) => events(
                filter,
                cursor.ok_or(Status::out_of_range("that version is gone"))?,
                sharing,
                peer,
            ),
            None => stream::iter(
                snapshot
                    .and_then(|it| filter.list(it))
                    .ok_or_else(not_held)?,
            )
            .map(Ok)
            .boxed(),
        };
        Ok(Response::new(
            chunks
                .map_ok(|data| FeedChunk { data: data.into() })
                .boxed(),
        ))
    }
}

/// They end once the hub no longer gets them from the API server, so no chain or circle can form.
fn events(
    filter: ReaderFilter,
    cursor: Cursor,
    sharing: Sharing,
    peer: NodeName,
) -> BoxStream<'static, Result<bytes::Bytes, Status>> {
    let chunks = stream::unfold(
        (filter, cursor, sharing, peer),
        async |(filter, mut cursor, sharing, peer)| {
            let entries = timeout(SIGN_OF_LIFE, cursor.next())
                .await
                .unwrap_or(Ok(Vec::new()));
            let is_held = cursor.mirror.borrow().supply == Supply::Server;
            let entries = entries
                .ok()
                .filter(|_| is_held && sharing.shares_watches() && sharing.has_member(&peer));
            Some((
                Ok(filter.events(&entries?)?),
                (filter, cursor, sharing, peer),
            ))
        },
    );
    chunks.boxed()
}
