//! The watches that feed the model.

use std::collections::BTreeSet;
use std::fmt::Debug;

use holdfast_proto::names::{CERTIFICATE_LABEL, LEASE_NAMESPACE};
use holdfast_proto::node_pool::NodePool;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use crate::following::{Following, Relists};
use crate::view::lease::LeaseView;
use crate::view::node::NodeView;
use crate::view::pod::PodView;
use crate::view::pool::{GRANT_LABEL, GrantView, PoolView};
use crate::view::signing_request::SigningRequestView;

/// How many kinds of [`Update`] there are.
pub const KINDS: usize = 7;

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
pub fn start(client: &Client, relists: &Relists) -> mpsc::Receiver<Update> {
    let (out, updates) = mpsc::channel(256);
    let out = (out, relists);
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
    (out, relists): &(mpsc::Sender<Update>, &Relists),
) where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    V: From<K> + Send + 'static,
{
    let (out, mut events) = (out.clone(), Following::new(api, config, relists));
    tokio::spawn(async move {
        let resource = K::plural(&());
        let key = |object: &K| match object.namespace() {
            Some(namespace) if resource == "pods" => format!("{namespace}/{}", object.name_any()),
            _ => object.name_any(),
        };
        let mut listed = BTreeSet::new();
        loop {
            let change = match events.next().await {
                Some(Event::Init) => {
                    listed.clear();
                    continue;
                }
                Some(Event::InitApply(object)) => {
                    listed.insert(key(&object));
                    Change::Listed(key(&object), object.into())
                }
                Some(Event::InitDone) => Change::ListEnded(std::mem::take(&mut listed)),
                Some(Event::Apply(object)) => Change::Changed(key(&object), object.into()),
                Some(Event::Delete(object)) => Change::Removed(key(&object)),
                None => Change::Broken,
            };
            if out.send(wrap(change)).await.is_err() {
                return;
            }
        }
    });
}
