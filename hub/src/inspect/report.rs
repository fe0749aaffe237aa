//! Keeps `doctor`'s verdict in the node's condition `OfflineReady`.

use std::sync::Arc;
use std::time::Duration;

use holdfast_proto::fleet::HubFacts;
use tokio::time::sleep;

use super::finding::Grade;
use super::{Observer, doctor};
use crate::readiness::{ConditionUpdate, of_offline_readiness};
use crate::uplink::Uplink;

const LOOK_EVERY: Duration = Duration::from_secs(120);
/// A pod that is starting lacks things for a moment, so a lack counts only if it is found twice.
const LOOK_AGAIN: Duration = Duration::from_secs(15);
/// Each look parses every pod, so a lack that has stood for this many is looked at less often.
const QUICK_LOOKS: u32 = 4;
const LONGEST_DETAIL: usize = 240;

pub(crate) async fn report(observer: Arc<Observer>) {
    let (sink, mut images) = (
        observer.site.offline_readiness.clone(),
        observer.images.clone(),
    );
    let (mut uplink, mut last) = (observer.upstream.state(), ConditionUpdate::Leave);
    let mut repeats = 0_u32;
    loop {
        sleep(LOOK_AGAIN).await;
        uplink.wait_for(|it| *it == Uplink::Up).await.ok();
        let examined = observer.clone();
        let Ok((is_ready, update)) = tokio::task::spawn_blocking(move || verdict(&examined)).await
        else {
            continue;
        };
        let is_same = std::mem::replace(&mut last, update.clone()) == update;
        repeats = if is_same {
            repeats.saturating_add(1)
        } else {
            0
        };
        if is_same || is_ready {
            sink.send_if_modified(|shown| std::mem::replace(shown, update) != *shown);
        }
        if is_ready || repeats >= QUICK_LOOKS {
            tokio::time::timeout(LOOK_EVERY - LOOK_AGAIN, images.changed())
                .await
                .ok();
        }
    }
}

fn verdict(observer: &Observer) -> (bool, ConditionUpdate) {
    let (status, findings) = (observer.status(), doctor::examine(observer, Ok(Vec::new())));
    let lack = findings
        .into_iter()
        .find(|it| it.grade == Grade::Missing)
        .map(|finding| {
            let reason = match finding.check.as_str() {
                "kubelet" => "KubeletBypassesHub",
                "disk" => "CacheNotSaved",
                "images" => "ImageMissing",
                _ => "CacheIncomplete",
            };
            // The rest is the remedy, or the runtime's words, which change from try to try.
            let lack = finding
                .detail
                .split(';')
                .next()
                .unwrap_or_default()
                .chars()
                .take(LONGEST_DETAIL);
            (
                reason,
                format!(
                    "{}: {}; see `holdfast-hub doctor`.",
                    finding.check,
                    String::from_iter(lack)
                ),
            )
        });
    let facts = HubFacts {
        credentials_expire: status
            .certificates()
            .filter_map(|(_, it)| Some(it?.expires))
            .min(),
        version: status.version.clone(),
    };
    (lack.is_none(), of_offline_readiness(lack, &facts))
}
