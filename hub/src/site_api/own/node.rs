//! The cloud's last word on this node, brought up to date.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_core::pool::NodeName;
use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::json::text;
use holdfast_wire::object;
use holdfast_wire::request::{Resource, Target};
use holdfast_wire::table::Kind;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{events, static_pods};
use crate::answer::Refusal;
use crate::cache::{Cache, Identity, Lookup, Stored};
use crate::heartbeat::Renewal;
use crate::pod_reports::Evicted;
use crate::site_api::entry::aside;
use crate::site_api::marks::{Doubt, mark};
use crate::site_api::overheard::Overheard;
use crate::site_api::runtime::Runtime;

/// Follows the name of a node that [lacks](OwnNode::lacks) its objects.
pub(in crate::site_api) const NOT_CACHED: &str = "whose hub has not cached them";
/// A kubelet that lives has renewed its lease by then.
const FIRST_RENEWAL: Duration = Duration::from_secs(40);
/// A runtime that hangs must not take the list of pods with it.
const RUNTIME_TIMEOUT: Duration = Duration::from_secs(2);

pub(in crate::site_api) struct OwnNode {
    pub name: NodeName,
    pub cache: Arc<Cache>,
    pub overheard: Overheard,
    pub runtime_socket: Option<PathBuf>,
    pub renewals: watch::Receiver<Option<Renewal>>,
    pub evicted: watch::Receiver<Arc<Evicted>>,
    pub started: Instant,
}

impl OwnNode {
    pub fn runtime(&self) -> Runtime {
        Runtime::at(self.runtime_socket.clone())
    }

    /// Why the kubelet's last word is not to be believed, if it is not.
    pub fn doubt(&self) -> Option<Doubt> {
        match *self.renewals.borrow() {
            Some(last) if last.is_recent() => None,
            None if self.started.elapsed() < FIRST_RENEWAL => Some(Doubt::Unheard),
            _ => Some(Doubt::KubeletSilent),
        }
    }

    pub async fn objects(self: &Arc<Self>, kind: Kind) -> Result<Vec<Value>, Refusal> {
        self.cache.loaded().await;
        let own = self.clone();
        let mut objects = match kind {
            Kind::Pod => self.pods().await?,
            Kind::Node => Vec::from_iter(self.node()),
            Kind::Event => {
                aside(move || {
                    events::all(&own.cache.outbox, &own.overheard, &own.name, |key| {
                        own.uid_of(key)
                    })
                })
                .await?
            }
            Kind::Service | Kind::EndpointSlice => Vec::new(),
        };
        if let Some(doubt) = self.doubt() {
            objects.iter_mut().for_each(|it| mark(kind, it, doubt));
        }
        Ok(objects)
    }

    pub fn node(&self) -> Option<Value> {
        let (stored, encoding) = self.find(Kind::Node, "", self.name.as_str())?;
        self.current(
            Kind::Node,
            &object::key("", self.name.as_str()),
            &stored,
            encoding,
        )
    }

    async fn pods(self: &Arc<Self>) -> Result<Vec<Value>, Refusal> {
        let own = self.clone();
        let mut pods = aside(move || own.bound_pods()).await?;
        let runtime = self.runtime();
        let update = static_pods::update(&mut pods, &runtime, &self.name);
        if let Ok(Err(problem)) = tokio::time::timeout(RUNTIME_TIMEOUT, update).await {
            tracing::debug!(?problem, "static pods are shown as the cloud last had them");
        }
        Ok(pods.into_values().collect())
    }

    /// Whether the kubelet has never read its objects of this kind through the hub.
    pub fn lacks(&self, kind: Kind) -> bool {
        match kind {
            Kind::Pod => self.cache.views.pods_on(self.name.as_str()).is_none(),
            Kind::Node => self.find(kind, "", self.name.as_str()).is_none(),
            _ => false,
        }
    }

    fn bound_pods(&self) -> BTreeMap<String, Value> {
        let Some(listing) = self.cache.views.pods_on(self.name.as_str()) else {
            return BTreeMap::new();
        };
        let (encoding, evicted) = (
            listing.representation.encoding,
            self.evicted.borrow().clone(),
        );
        let pod = |(key, stored): (&String, &Stored)| {
            let mut pod = self.current(Kind::Pod, key, stored, encoding)?;
            if let Some(at) = evicted.get(text(&pod["metadata"]["uid"])) {
                json_patch::merge(
                    &mut pod,
                    &json!({"metadata": {"deletionTimestamp": at, "deletionGracePeriodSeconds": 0}}),
                );
            }
            (listing.selects(stored)?).then(|| (key.clone(), pod))
        };
        listing.members().filter_map(pod).collect()
    }

    fn current(&self, kind: Kind, key: &str, stored: &Stored, encoding: Encoding) -> Option<Value> {
        let mut object = stored.to_json(&kind.type_meta(), encoding)?;
        object
            .get_mut("metadata")?
            .as_object_mut()?
            .remove("managedFields");
        self.overheard.update(kind, key, stored, &mut object);
        Some(object)
    }

    fn find(&self, kind: Kind, namespace: &str, name: &str) -> Option<(Stored, Encoding)> {
        match (self.cache.views).get(
            Identity::Node,
            &target(kind, namespace, name),
            &Representation::EITHER,
        ) {
            Lookup::Found {
                object, encoding, ..
            } => Some((object, encoding)),
            Lookup::Absent { .. } | Lookup::Unknown => None,
        }
    }

    /// The UID that events have for the pod at `namespace/name`.
    fn uid_of(&self, key: &str) -> Option<String> {
        let (namespace, name) = key.split_once('/')?;
        let (stored, encoding) = self.find(Kind::Pod, namespace, name)?;
        Some(runtime_uid(&self.current(Kind::Pod, key, &stored, encoding)?).to_owned())
    }
}

/// The UID that the kubelet and the runtime know a pod by. A static pod's is not its mirror's.
pub(in crate::site_api) fn runtime_uid(pod: &Value) -> &str {
    let of_static = pod["metadata"]["annotations"][static_pods::MIRROR].as_str();
    of_static.unwrap_or(text(&pod["metadata"]["uid"]))
}

fn target(kind: Kind, namespace: &str, name: &str) -> Target {
    Target {
        resource: Resource {
            api_version: kind.api_version().into(),
            plural: kind.plural().into(),
        },
        namespace: namespace.into(),
        name: name.into(),
        subresource: String::new(),
    }
}
