//! The watches that feed the model.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use holdfast_proto::names::{CERTIFICATE_LABEL, LEASE_NAMESPACE};
use holdfast_proto::node_pool::NodePool;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::runtime::watcher::{self, Config, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use crate::error::cause;
use crate::view::lease::LeaseView;
use crate::view::node::NodeView;
use crate::view::pod::PodView;
use crate::view::pool::{GRANT_LABEL, GrantView, PoolView};
use crate::view::signing_request::SigningRequestView;

/// How many kinds of [`Update`] there are.
pub const KINDS: usize = 7;
const RETRY: Duration = Duration::from_millis(500);

/// What one watch saw. A key is an object's name, or `namespace/name` for a pod.
pub enum Change<V> {
    /// A list holds this object.
    Listed(String, V),
    /// The list is complete, and held these objects.
    ListEnded(BTreeSet<String>),
    Changed(String, V),
    Removed(String),
    /// The watch failed.
    Broken,
}

pub enum Update {
    Node(Change<NodeView>),
    Pod(Change<PodView>),
    Lease(Change<LeaseView>),
    Pool(Change<PoolView>),
    Role(Change<GrantView>),
    Binding(Change<GrantView>),
    SigningRequest(Change<SigningRequestView>),
}

/// Starts all watches. They end when the receiver is dropped.
pub fn start(client: &Client) -> mpsc::Receiver<Update> {
    let (out, updates) = mpsc::channel(256);
    // Whole objects live only as long as their page.
    let all = || Config::default().page_size(250).timeout(60);
    let grants = || all().labels(GRANT_LABEL);
    let client = || client.clone();
    // A connection that died silently is found out by the timeout, which for leases must be short.
    let leases = Api::<Lease>::namespaced(client(), LEASE_NAMESPACE);
    spawn(leases, all().timeout(5), Update::Lease, &out);
    spawn(Api::<Node>::all(client()), all(), Update::Node, &out);
    spawn(
        Api::<Pod>::all(client()),
        all().fields("spec.nodeName!="),
        Update::Pod,
        &out,
    );
    spawn(Api::<NodePool>::all(client()), all(), Update::Pool, &out);
    spawn(
        Api::<Role>::namespaced(client(), LEASE_NAMESPACE),
        grants(),
        Update::Role,
        &out,
    );
    spawn(
        Api::<RoleBinding>::namespaced(client(), LEASE_NAMESPACE),
        grants(),
        Update::Binding,
        &out,
    );
    let requests = Api::<CertificateSigningRequest>::all(client());
    spawn(
        requests,
        all().labels(CERTIFICATE_LABEL),
        Update::SigningRequest,
        &out,
    );
    updates
}

fn spawn<K, V>(
    api: Api<K>,
    config: Config,
    wrap: fn(Change<V>) -> Update,
    out: &mpsc::Sender<Update>,
) where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    V: From<K> + Send + 'static,
{
    let out = out.clone();
    tokio::spawn(async move {
        let resource = K::plural(&());
        let key = |object: &K| match object.namespace() {
            Some(namespace) if resource == "pods" => format!("{namespace}/{}", object.name_any()),
            _ => object.name_any(),
        };
        let mut events = watcher::watcher(api, config).boxed();
        let mut listed = BTreeSet::new();
        let mut failing = false;
        while let Some(event) = events.next().await {
            let change = match event {
                Ok(Event::Init) => {
                    listed.clear();
                    continue;
                }
                Ok(Event::InitApply(object)) => {
                    listed.insert(key(&object));
                    Change::Listed(key(&object), object.into())
                }
                Ok(Event::InitDone) => Change::ListEnded(std::mem::take(&mut listed)),
                Ok(Event::Apply(object)) => Change::Changed(key(&object), object.into()),
                Ok(Event::Delete(object)) => Change::Removed(key(&object)),
                Err(error) => {
                    if !failing {
                        report(&resource, &error);
                    }
                    Change::Broken
                }
            };
            failing = matches!(change, Change::Broken);
            if out.send(wrap(change)).await.is_err() {
                return;
            }
            if failing {
                tokio::time::sleep(RETRY.mul_f32(1.0 + fastrand::f32())).await;
            }
        }
    });
}

pub fn report(resource: &str, error: &watcher::Error) {
    let remedy = match error {
        watcher::Error::WatchError(status) if status.code == 410 => return,
        watcher::Error::InitialListFailed(kube::Error::Api(status))
            if matches!(status.code, 403 | 404) =>
        {
            "apply the manifests in deploy/manifests"
        }
        _ => "trying again",
    };
    tracing::warn!("cannot watch {resource}: {}; {remedy}", cause(error));
}
