//! Finds out what has become of pods. It asks about single pods when there is a doubt: a watch
//! would send every pod over the uplink a second time.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use holdfast_core::ipam::{Pod, PodLifecycle, WarmPool};
use k8s_openapi::api::core::v1::Pod as ApiPod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::ledger::Ledger;
use crate::cloud::{NodeClients, answer};
use crate::uplink::Uplink;

const TICK: Duration = Duration::from_millis(500);
/// A static pod's own UID, on the mirror pod that stands for it.
const MIRROR_OF: &str = "kubernetes.io/config.mirror";

pub async fn keep_track(clients: NodeClients, ledger: Ledger) {
    let client = clients.upstream.node_client();
    let on_this_node = format!("spec.nodeName={}", clients.name);
    loop {
        tokio::time::sleep(TICK).await;
        let connected = ledger.is_connected() && *clients.settled_uplink.borrow() == Uplink::Up;
        let doubts = ledger.change(move |pool: &mut WarmPool| {
            pool.check_sandboxes(|netns| Path::new(netns).try_exists().unwrap_or(true));
            connected.then(|| (pool.wants_pods(), pool.poll_inquiries()))
        });
        let Ok(Some((wants_pods, inquiries))) = doubts.await else {
            continue;
        };
        let all = ListParams::default().fields(&on_this_node);
        if wants_pods && let Ok(list) = answer(Api::<ApiPod>::all(client.clone()).list(&all)).await
        {
            let pods: Vec<_> = list.iter().filter_map(with_addresses).collect();
            ledger
                .change(move |pool| pool.handle_pods(&pods))
                .await
                .ok();
        }
        for pod in inquiries {
            // A node may list its own pods, but is refused a GET of one that no longer exists.
            let fields = format!("{on_this_node},metadata.name={}", pod.name);
            let api = Api::<ApiPod>::namespaced(client.clone(), &pod.namespace);
            if let Ok(list) = answer(api.list(&ListParams::default().fields(&fields))).await {
                let found = list.iter().find(|found| identity(found).is(&pod));
                let lifecycle = found.map_or(PodLifecycle::Gone, lifecycle);
                ledger
                    .change(move |pool| pool.handle_lifecycle(&pod, lifecycle))
                    .await
                    .ok();
            }
        }
    }
}

fn identity(pod: &ApiPod) -> Pod {
    Pod {
        namespace: pod.namespace().unwrap_or_default(),
        name: pod.name_any(),
        uid: pod.annotations().get(MIRROR_OF).cloned().or(pod.uid()),
    }
}

fn lifecycle(pod: &ApiPod) -> PodLifecycle {
    let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
    if matches!(phase, Some("Succeeded" | "Failed")) {
        PodLifecycle::Gone
    } else if pod.metadata.deletion_timestamp.is_some() {
        PodLifecycle::Ending
    } else {
        PodLifecycle::Alive
    }
}

fn with_addresses(pod: &ApiPod) -> Option<(Pod, Vec<IpAddr>)> {
    if lifecycle(pod) == PodLifecycle::Gone || pod.spec.as_ref()?.host_network == Some(true) {
        return None;
    }
    let addresses = pod.status.as_ref()?.pod_ips.iter().flatten();
    let addresses = addresses.filter_map(|it| it.ip.parse().ok());
    Some((identity(pod), addresses.collect()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_static_pod_is_known_by_the_uid_that_its_runtime_passes() {
        let metadata = json!({"name": "a", "uid": "mirror", "annotations": {MIRROR_OF: "static"}});
        let mirror = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        assert_eq!(identity(&mirror).uid.as_deref(), Some("static"));
    }

    #[test]
    fn only_pods_that_may_have_a_sandbox_claim_their_addresses() {
        for (phase, host_network, claims) in [
            ("Running", false, true),
            ("Pending", false, true),
            ("Succeeded", false, false),
            ("Running", true, false),
        ] {
            let pod = json!({
                "spec": {"containers": [], "hostNetwork": host_network},
                "status": {"phase": phase, "podIPs": [{"ip": "10.0.0.2"}]},
            });
            let claim = with_addresses(&serde_json::from_value(pod).unwrap());
            assert_eq!(claim.is_some(), claims, "{phase} {host_network}");
        }
    }
}
