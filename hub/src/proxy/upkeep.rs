//! What the proxy does for the cache while there is an uplink, and only then.

use std::sync::Arc;
use std::time::Duration;

use holdfast_wire::request::ApiRequest;
use jiff::Timestamp;
use tokio::time::sleep;

use super::exchange::Exchange;
use super::{Proxy, discovery, list, object};
use crate::cache::{Source, ViewKey};
use crate::uplink::Uplink;

const MINUTES_BETWEEN_COLLECTIONS: u32 = 60;

pub(super) async fn run(proxy: Arc<Proxy>) {
    proxy.cache.loaded().await;
    let (hub, mut uplink) = (Exchange::of_hub(proxy.clone()), proxy.upstream.state());
    let mut minutes_online = 0;
    while uplink.wait_for(|state| *state == Uplink::Up).await.is_ok() {
        tokio::select! {
            () = while_online(&hub, &mut minutes_online) => {}
            _ = uplink.changed() => proxy.cache.views.save_positions(),
        }
    }
}

async fn while_online(hub: &Exchange, minutes_online: &mut u32) {
    let cache = &hub.proxy.cache;
    let mut has_discovery = false;
    loop {
        has_discovery = has_discovery || discovery::prefetch(hub).await.is_some();
        sleep(Duration::from_secs(60)).await;
        // With its certificate expired, the node is as good as offline.
        if hub.proxy.upstream.as_node().has_expired() {
            continue;
        }
        cache.credentials.expire_tokens(Timestamp::now());
        let mut due = cache.views.take_released();
        *minutes_online += 1;
        if *minutes_online >= MINUTES_BETWEEN_COLLECTIONS {
            (*minutes_online, has_discovery) = (0, false);
            cache.credentials.forget_unproven_tokens();
            due.extend(cache.views.collect(Timestamp::now()));
        }
        for key in due {
            fetch_again(hub, &key).await;
        }
    }
}

async fn fetch_again(hub: &Exchange, key: &ViewKey) -> Option<()> {
    if key.source == Source::List {
        return list::fill(hub, key, None).await.map(drop);
    }
    let path = key.scope.object_path()?;
    let ApiRequest::Get(target) = ApiRequest::parse("GET", &path, "") else {
        return None;
    };
    object::get(
        &hub.derive(&path, &key.representation.accept(false))?,
        &target,
    )
    .await
    .ok()
    .map(drop)
}
