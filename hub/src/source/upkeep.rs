//! What the hub fetches and collects for its cache while there is an uplink that has held.

use std::sync::Arc;
use std::time::Duration;

use holdfast_wire::accept::{Form, Representation};
use holdfast_wire::request::ApiRequest;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::sleep;

use super::documents;
use super::live::Live;
use crate::cache::{self, Credentials, Documents, Source, ViewKey, Views};
use crate::request::Request;
use crate::uplink::{Uplink, Upstream};

const MINUTES_BETWEEN_COLLECTIONS: u32 = 60;
const REFRESH_DISCOVERY_AFTER: Duration = Duration::from_hours(24);
const AGGREGATED: Representation = Representation {
    form: Form::Discovery,
    ..Representation::JSON
};

pub(super) struct Upkeep {
    pub(super) upstream: Upstream,
    pub(super) settled_uplink: watch::Receiver<Uplink>,
    pub(super) live: Arc<Live>,
    pub(super) views: Arc<Views>,
    pub(super) documents: Arc<Documents>,
    pub(super) credentials: Arc<Credentials>,
}

impl Upkeep {
    pub(super) async fn run(self: Arc<Self>) {
        let (hub, mut uplink) = (Request::of_hub(), self.settled_uplink.clone());
        let mut minutes_online = 0;
        while uplink.wait_for(|state| *state == Uplink::Up).await.is_ok() {
            tokio::select! {
                () = self.while_online(&hub, &mut minutes_online) => {}
                _ = uplink.changed() => self.views.save_positions(),
            }
        }
    }

    async fn while_online(&self, hub: &Request, minutes_online: &mut u32) {
        let mut has_discovery = false;
        loop {
            has_discovery = has_discovery || self.prefetch_discovery(hub).await.is_some();
            sleep(Duration::from_secs(60)).await;
            // With its certificate expired, the node is as good as offline.
            if self.upstream.as_node().has_expired() {
                continue;
            }
            let repeatable = self.documents.expire_reviews(Timestamp::now());
            self.credentials
                .expire_tokens(Timestamp::now(), &repeatable);
            let mut due = self.views.take_released();
            *minutes_online += 1;
            if *minutes_online >= MINUTES_BETWEEN_COLLECTIONS {
                (*minutes_online, has_discovery) = (0, false);
                self.credentials.forget_unproven_tokens();
                due.extend(self.views.collect(Timestamp::now()));
            }
            for key in due {
                self.fetch_again(hub, &key).await;
            }
        }
    }

    async fn fetch_again(&self, hub: &Request, key: &ViewKey) -> Option<()> {
        if key.source == Source::List {
            return self.live.fill(hub, key, None).await.map(drop);
        }
        let get = hub.then_get(&key.scope.object_path()?, &key.representation.accept(false))?;
        let ApiRequest::Get(target) = &get.asks else {
            return None;
        };
        self.live.get(&get, target, || false).await.map(drop)
    }

    /// Fetches all of discovery that is missing or a day old, so that it is there for a client
    /// that first asks during an outage.
    async fn prefetch_discovery(&self, hub: &Request) -> Option<()> {
        for path in ["/version", "/api", "/api/v1"] {
            self.refresh(hub, path, Representation::JSON).await?;
        }
        for path in ["/api", "/apis"] {
            self.refresh(hub, path, AGGREGATED).await?;
        }
        let groups = self.refresh(hub, "/apis", Representation::JSON).await?;
        let groups: Value = serde_json::from_slice(&groups).ok()?;
        let versions = (groups["groups"].as_array()?.iter())
            .filter_map(|group| group["versions"].as_array())
            .flatten();
        let names = Vec::from_iter(versions.filter_map(|version| version["groupVersion"].as_str()));
        for group_version in names {
            let path = format!("/apis/{group_version}");
            self.refresh(hub, &path, Representation::JSON).await?;
        }
        Some(())
    }

    /// The document, which is empty if the server has none; `None` if it cannot be reached.
    async fn refresh(&self, hub: &Request, path: &str, wanted: Representation) -> Option<Vec<u8>> {
        let kept = self
            .documents
            .document(&documents::shared_key(path, wanted));
        if let Some((body, _)) = kept.filter(|(_, at)| cache::age(*at) < REFRESH_DISCOVERY_AFTER) {
            return Some(body);
        }
        let request = hub.then_get(path, &wanted.accept(false))?;
        let content = self.live.discovery(&request, || false).await?.content;
        Some(content.map(|(_, body)| body.into()).unwrap_or_default())
    }
}
