//! The watch on `NodeAddresses`. Unlike the model's watches it never shows half of a list, since
//! grants are safe only from a state that the cluster really had.

use std::collections::BTreeMap;

use holdfast_core::ipam::Record;
use holdfast_proto::node_addresses::NodeAddresses;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use crate::following::{Following, Relists};

/// Every record with its resourceVersion, by node.
pub type Records = BTreeMap<String, (String, Record)>;

/// Starts the watch. Its value is `None` while it lists.
pub fn start(client: Client, relists: &Relists) -> watch::Receiver<Option<Records>> {
    let (sink, records) = watch::channel(None);
    let config = Config::default().page_size(250).timeout(60);
    let mut events = Following::new(Api::<NodeAddresses>::all(client), config, relists);
    tokio::spawn(async move {
        let mut listed = Records::new();
        loop {
            match events.next().await {
                // Until the list is complete, the last state may be one that a restore has undone.
                Some(Event::Init) => {
                    listed.clear();
                    sink.send_replace(None);
                }
                Some(Event::InitApply(object)) => put(&mut listed, &object),
                Some(Event::InitDone) => drop(sink.send_replace(Some(std::mem::take(&mut listed)))),
                Some(Event::Apply(object)) => {
                    sink.send_modify(|records| put(records.get_or_insert_default(), &object));
                }
                Some(Event::Delete(object)) => sink.send_modify(|records| {
                    records.get_or_insert_default().remove(&object.name_any());
                }),
                None => {}
            }
        }
    });
    records
}

fn put(records: &mut Records, object: &NodeAddresses) {
    let version = object.resource_version().unwrap_or_default();
    records.insert(object.name_any(), (version, object.into()));
}
