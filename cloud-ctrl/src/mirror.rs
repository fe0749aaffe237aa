//! A watch that keeps a slim copy of each object. Unlike the model's watches it never shows half of
//! a list, so what is missing from it is missing from a state that the cluster really had.

use std::collections::BTreeMap;
use std::fmt::Debug;

use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::following::{Following, Relists};

/// By name, or by `namespace/name`. It is `None` while it lists.
pub type Mirror<V> = watch::Receiver<Option<BTreeMap<String, V>>>;

/// Starts the watch. An object of which `view` makes nothing is left out.
pub fn start<K, V>(
    client: &Client,
    config: Config,
    relists: &Relists,
    view: fn(K) -> Option<V>,
) -> Mirror<V>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    V: Send + Sync + 'static,
{
    let (sink, mirror) = watch::channel(None);
    let config = config.page_size(250).timeout(60);
    let mut events = Following::new(Api::<K>::all(client.clone()), config, relists);
    let key = |object: &K| match object.namespace() {
        Some(namespace) => format!("{namespace}/{}", object.name_any()),
        None => object.name_any(),
    };
    let put = move |all: &mut BTreeMap<String, V>, object: K| match (key(&object), view(object)) {
        (key, Some(view)) => drop(all.insert(key, view)),
        (key, None) => drop(all.remove(&key)),
    };
    tokio::spawn(async move {
        let mut listed = BTreeMap::new();
        loop {
            match events.next().await {
                // Until the list is complete, the last state may be one that a restore has undone.
                Some(Event::Init) => {
                    listed.clear();
                    sink.send_replace(None);
                }
                Some(Event::InitApply(object)) => put(&mut listed, object),
                Some(Event::InitDone) => drop(sink.send_replace(Some(std::mem::take(&mut listed)))),
                Some(Event::Apply(object)) => {
                    sink.send_modify(|all| put(all.get_or_insert_default(), object));
                }
                Some(Event::Delete(object)) => sink.send_modify(|all| {
                    all.get_or_insert_default().remove(&key(&object));
                }),
                None => {}
            }
        }
    });
    mirror
}
