//! The watch on `NodeAddresses`. Unlike the model's watches it never shows half of a list, since
//! grants are safe only from a state that the cluster really had.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use holdfast_core::ipam::Record;
use holdfast_proto::node_addresses::NodeAddresses;
use kube::runtime::watcher::{self, Config, Event};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use crate::watches::report;

const RETRY: Duration = Duration::from_secs(1);

/// Every record with its resourceVersion, by node.
pub type Records = BTreeMap<String, (String, Record)>;

/// Starts the watch. Its value is `None` until the first list is complete.
pub fn start(client: Client) -> watch::Receiver<Option<Records>> {
    let (sink, records) = watch::channel(None);
    tokio::spawn(async move {
        let config = Config::default().page_size(250).timeout(60);
        let mut events = watcher::watcher(Api::<NodeAddresses>::all(client), config).boxed();
        let mut listed = Records::new();
        let mut failing = false;
        while let Some(event) = events.next().await {
            let was_failing = std::mem::replace(&mut failing, event.is_err());
            match event {
                Ok(Event::Init) => {
                    listed.clear();
                    failing = was_failing;
                }
                Ok(Event::InitApply(object)) => put(&mut listed, &object),
                Ok(Event::InitDone) => drop(sink.send_replace(Some(std::mem::take(&mut listed)))),
                Ok(Event::Apply(object)) => {
                    sink.send_modify(|records| put(records.get_or_insert_default(), &object));
                }
                Ok(Event::Delete(object)) => sink.send_modify(|records| {
                    records.get_or_insert_default().remove(&object.name_any());
                }),
                Err(error) => {
                    if !was_failing {
                        report("nodeaddresses", &error);
                    }
                    tokio::time::sleep(RETRY.mul_f32(1.0 + fastrand::f32())).await;
                }
            }
        }
    });
    records
}

fn put(records: &mut Records, object: &NodeAddresses) {
    let version = object.resource_version().unwrap_or_default();
    records.insert(object.name_any(), (version, object.into()));
}
