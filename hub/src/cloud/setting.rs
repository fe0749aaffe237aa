//! A setting of the node's pool that must outlast a reboot with no cloud.

use std::fmt::Debug;
use std::path::PathBuf;

use holdfast_proto::node_pool::NodePool;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::objects::Cloud;
use crate::journal::Journal;
use crate::supervisor;

/// Follows what `read` makes of the `NodePool`. `None` is the default, and needs no file.
pub async fn remember<T>(
    file: PathBuf,
    what: &'static str,
    mut cloud: Cloud,
    read: fn(&NodePool) -> Option<T>,
) -> watch::Receiver<Option<T>>
where
    T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    let (journal, mut earlier) = Journal::open(file, what).await;
    let (sink, setting) = watch::channel(earlier.at_once());
    supervisor::essential(what, async move {
        let mut is_confirmed = false;
        loop {
            if let Some(told) = told_by(&cloud, read) {
                is_confirmed = true;
                if *sink.borrow() != told {
                    tracing::info!(setting = ?told, "{what} changed");
                    journal.save(told.clone());
                    sink.send_replace(told);
                }
            }
            tokio::select! {
                Some(saved) = earlier.late() => match is_confirmed {
                    true => journal.save(sink.borrow().clone()),
                    false => drop(sink.send_replace(Some(saved))),
                },
                Ok(()) = cloud.pool.changed() => {}
                Ok(()) = cloud.node.changed() => {}
                else => return,
            }
        }
    });
    setting
}

/// `None` if the cloud's word is not to be had.
fn told_by<T>(cloud: &Cloud, read: fn(&NodePool) -> Option<T>) -> Option<Option<T>> {
    if cloud.is_outside_pools() {
        return Some(None);
    }
    let seen = cloud.pool.borrow();
    seen.is_current().then(|| read(seen.object.as_ref()?))
}
