//! Lets a container with `imagePullPolicy: Always` start from the image that it has run before.
//!
//! The kubelet restarts no container for a change of that field.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use holdfast_wire::accept::Encoding;
use holdfast_wire::protobuf::{find, put, repeated, replaced, without};
use serde_json::Value;
use tokio::sync::watch;

use crate::answer::Item;
use crate::uplink::Uplink;

const ALWAYS: &str = "Always";
const IF_NOT_PRESENT: &str = "IfNotPresent";
const SPEC: u64 = 2;
const STATUS: u64 = 3;
const CONTAINERS: [u64; 2] = [20, 2];
const CONTAINER_STATUSES: [u64; 2] = [10, 8];
const NAME: u64 = 1;
const PULL_POLICY: u64 = 14;
const IMAGE_ID: u64 = 7;

/// Whether registries are in reach, as far as the hub can tell. A relay carries no pulls.
#[derive(Clone)]
pub(crate) struct Registries {
    settled_uplink: watch::Receiver<Uplink>,
    relay: watch::Receiver<Option<Arc<str>>>,
    has_rewritten: Arc<AtomicBool>,
}

impl Registries {
    pub(crate) fn new(
        settled_uplink: watch::Receiver<Uplink>,
        relay: watch::Receiver<Option<Arc<str>>>,
    ) -> Self {
        Self {
            settled_uplink,
            relay,
            has_rewritten: Arc::default(),
        }
    }

    pub(super) fn are_away(&self) -> bool {
        *self.settled_uplink.borrow() == Uplink::Down || self.relay.borrow().is_some()
    }

    /// Completes once [`Self::are_away`] is no longer `were_away`.
    pub(super) async fn changed(&mut self, were_away: bool) {
        while self.are_away() == were_away {
            tokio::select! {
                Ok(()) = self.settled_uplink.changed() => {}
                Ok(()) = self.relay.changed() => {}
                else => std::future::pending().await,
            }
        }
    }

    /// The bytes to serve, if they are not the pod's own.
    pub(super) fn rewrite(&self, pod: &Item) -> Option<Vec<u8>> {
        let bytes = self.are_away().then(|| relaxed(pod))??;
        self.has_rewritten.store(true, Ordering::Relaxed);
        Some(bytes)
    }

    /// Whether the kubelet may hold any pod otherwise than it should now.
    pub(super) fn may_matter(&self) -> bool {
        self.are_away() || self.has_rewritten.load(Ordering::Relaxed)
    }
}

/// `None` if no container of the pod has both that policy and an image.
pub(super) fn relaxed(pod: &Item) -> Option<Vec<u8>> {
    match pod.encoding {
        Encoding::Json => relax_json(&pod.bytes),
        Encoding::Protobuf => relax_protobuf(&pod.bytes),
    }
}

fn relax_json(pod: &[u8]) -> Option<Vec<u8>> {
    let (mut pod, mut is_changed): (Value, _) = (serde_json::from_slice(pod).ok()?, false);
    for (kind, statuses) in [
        ("initContainers", "initContainerStatuses"),
        ("containers", "containerStatuses"),
    ] {
        let statuses = pod["status"][statuses]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let has_run = |name: &Value| {
            statuses
                .iter()
                .any(|it| it["name"] == *name && it["imageID"].as_str() > Some(""))
        };
        let containers = pod
            .get_mut("spec")?
            .get_mut(kind)
            .and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            if container["imagePullPolicy"] == ALWAYS && has_run(&container["name"]) {
                (container["imagePullPolicy"], is_changed) = (IF_NOT_PRESENT.into(), true);
            }
        }
    }
    serde_json::to_vec(&pod).ok().filter(|_| is_changed)
}

fn relax_protobuf(pod: &[u8]) -> Option<Vec<u8>> {
    let (old, status) = (find(pod, &[SPEC]).ok()?, find(pod, &[STATUS]).ok()?);
    let statuses = CONTAINER_STATUSES
        .into_iter()
        .flat_map(|kind| repeated(status, kind));
    let pulled = statuses.filter(|it| find(it, &[IMAGE_ID]).is_ok_and(|id| !id.is_empty()));
    let have_run = BTreeSet::from_iter(pulled.filter_map(|it| find(it, &[NAME]).ok()));
    let (mut spec, mut is_changed) = (
        without(old, |field| CONTAINERS.contains(&field.number)).ok()?,
        false,
    );
    for kind in CONTAINERS {
        for container in repeated(old, kind) {
            let is_due = find(container, &[PULL_POLICY]) == Ok(ALWAYS.as_bytes())
                && have_run.contains(find(container, &[NAME]).ok()?);
            is_changed |= is_due;
            match is_due {
                true => put(
                    &mut spec,
                    kind,
                    &replaced(container, PULL_POLICY, IF_NOT_PRESENT.as_bytes()).ok()?,
                ),
                false => put(&mut spec, kind, container),
            }
        }
    }
    is_changed.then(|| replaced(pod, SPEC, &spec).ok())?
}

#[cfg(test)]
mod tests {
    use holdfast_wire::convert::convert;
    use holdfast_wire::object::{Object, TypeMeta};
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_container_that_has_pulled_its_image_may_do_without() {
        let container = |name, policy| json!({"name": name, "imagePullPolicy": policy});
        let status = |name, id| json!({"name": name, "imageID": id});
        let pod = json!({
            "spec": {"initContainers": [container("a", ALWAYS)], "containers": [container("b", ALWAYS), container("c", ALWAYS), container("d", "Never")]},
            "status": {"initContainerStatuses": [status("a", "1")], "containerStatuses": [status("b", "2"), status("c", ""), status("d", "4")]},
        });
        let of_pods = TypeMeta {
            kind: "Pod".into(),
            api_version: "v1".into(),
        };
        let recoded = |bytes: &[u8], encoding, to| {
            convert(&of_pods, Object { encoding, bytes }, to)
                .unwrap()
                .bytes
        };
        for encoding in [Encoding::Json, Encoding::Protobuf] {
            let item = |bytes: Vec<u8>| Item {
                key: String::new(),
                version: 1,
                encoding,
                bytes: bytes.into(),
            };
            let shown = relaxed(&item(recoded(
                pod.to_string().as_bytes(),
                Encoding::Json,
                encoding,
            )))
            .unwrap();
            let spec = &serde_json::from_slice::<Value>(&recoded(&shown, encoding, Encoding::Json))
                .unwrap()["spec"];
            let all = ["initContainers", "containers"]
                .iter()
                .flat_map(|kind| spec[kind].as_array().unwrap());
            assert_eq!(
                Vec::from_iter(all.map(|it| &it["imagePullPolicy"])),
                [IF_NOT_PRESENT, IF_NOT_PRESENT, ALWAYS, "Never"]
            );
            assert_eq!(relaxed(&item(shown)), None);
        }
    }
}
