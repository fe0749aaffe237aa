//! A watch that misses no change, even across a restart of the API server.
//!
//! A restarted API server refuses to resume a watch. The stock remedy, a fresh list, would hide a
//! pod that was unready for a moment. So the missed states are read back from etcd's history.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::{ListParams, VersionMatch, WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

const RETRY: Duration = Duration::from_millis(250);
const GONE: u16 = 410;

/// What a watch has learned.
pub(super) enum Change<'a, K> {
    /// The named object's new state; `None` if it was deleted.
    Object(&'a str, Option<&'a K>),
    /// Changes were missed for good.
    Gap,
}

struct Watch<K, F> {
    api: Api<K>,
    selector: ListParams,
    report: F,
    /// The revision of each object that exists.
    known: BTreeMap<String, u64>,
    /// All changes up to this revision have been reported.
    revision: Option<u64>,
}

/// Reports every state of the objects, or of the one so named, for ever.
pub(super) async fn follow<K>(api: Api<K>, name: Option<String>, report: impl Fn(Change<'_, K>))
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let field_selector = name.map(|name| format!("metadata.name={name}"));
    let selector = ListParams {
        field_selector,
        ..ListParams::default()
    };
    let mut watch = Watch {
        api,
        selector,
        report,
        known: BTreeMap::new(),
        revision: None,
    };
    loop {
        if let Err(error) = watch.catch_up_and_stream().await {
            tracing::debug!(%error, "the observer's watch broke");
        }
        tokio::time::sleep(RETRY).await;
    }
}

fn revision(version: Option<&String>) -> u64 {
    version
        .and_then(|version| version.parse().ok())
        .unwrap_or_default()
}

fn revision_of(object: &impl Resource) -> u64 {
    revision(object.meta().resource_version.as_ref())
}

impl<K, F> Watch<K, F>
where
    K: Resource + Clone + DeserializeOwned + Debug,
    F: Fn(Change<'_, K>),
{
    async fn catch_up_and_stream(&mut self) -> kube::Result<()> {
        let from = self.catch_up().await?;
        let params = WatchParams {
            field_selector: self.selector.field_selector.clone(),
            ..WatchParams::default()
        };
        let api = self.api.clone();
        let mut events = pin!(api.watch(&params, &from.to_string()).await?);
        while let Some(event) = events.try_next().await? {
            self.revision = Some(match &event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => self.update(object),
                WatchEvent::Deleted(object) => {
                    self.delete(&object.name_any());
                    revision_of(object)
                }
                WatchEvent::Bookmark(bookmark) => {
                    revision(Some(&bookmark.metadata.resource_version))
                }
                WatchEvent::Error(_) => break,
            });
        }
        Ok(())
    }

    /// Walks back from now, one write at a time, and reports the states oldest first.
    async fn catch_up(&mut self) -> kube::Result<u64> {
        let newest = self.api.list(&self.selector).await?;
        let now = revision(newest.metadata.resource_version.as_ref());
        let mut states = vec![newest.items];
        while let Some(written) = states.last().into_iter().flatten().map(revision_of).max()
            && self.revision.is_some_and(|reported| written > reported)
        {
            let earlier = self
                .selector
                .clone()
                .at(&(written - 1).to_string())
                .matching(VersionMatch::Exact);
            match self.api.list(&earlier).await {
                Ok(list) => states.push(list.items),
                Err(kube::Error::Api(status)) if status.code == GONE => {
                    (self.report)(Change::Gap);
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        for state in states.iter().rev() {
            let gone = self
                .known
                .keys()
                .filter(|name| !state.iter().any(|object| object.name_any() == **name));
            for name in gone.cloned().collect::<Vec<_>>() {
                self.delete(&name);
            }
            for object in state {
                self.update(object);
            }
        }
        self.revision = Some(now);
        Ok(now)
    }

    fn update(&mut self, object: &K) -> u64 {
        let (name, revision) = (object.name_any(), revision_of(object));
        if self.known.insert(name.clone(), revision) != Some(revision) {
            (self.report)(Change::Object(&name, Some(object)));
        }
        revision
    }

    fn delete(&mut self, name: &str) {
        self.known.remove(name);
        (self.report)(Change::Object(name, None));
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::api::{DeleteParams, Patch, PatchParams};
    use parking_lot::Mutex;
    use serde_json::json;

    use super::*;
    use crate::{CLOUD, Cluster, Options, Process, wait};

    async fn write(api: &Api<ConfigMap>, name: &str, value: &str) {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}});
        api.patch(name, &PatchParams::apply("test"), &Patch::Apply(map))
            .await
            .unwrap();
    }

    async fn restart_api_server(cluster: &Cluster, api: &Api<ConfigMap>) {
        cluster.restart(CLOUD, Process::ApiServer).await.unwrap();
        let answers = || async { Ok(Some(api.list(&ListParams::default()).await?)) };
        wait::until("the API server", Duration::from_secs(180), answers)
            .await
            .unwrap();
    }

    #[tokio::test]
    async fn states_missed_across_a_restart_are_replayed_or_else_admitted() {
        let cluster = Cluster::start(Options {
            controllers: 0,
            manifests: false,
            ..Options::default()
        })
        .await
        .unwrap();
        let api = Api::<ConfigMap>::namespaced(cluster.client().await.unwrap(), "default");
        let seen = Mutex::new(Vec::new());
        let report = |change: Change<'_, ConfigMap>| {
            seen.lock().push(match change {
                Change::Object(name, Some(map)) => {
                    format!("{name}={}", map.data.as_ref().unwrap()["value"])
                }
                Change::Object(name, None) => format!("{name} deleted"),
                Change::Gap => "gap".to_owned(),
            });
        };
        let selector = ListParams::default().fields("metadata.name!=kube-root-ca.crt");
        let mut watch = Watch {
            api: api.clone(),
            selector,
            report,
            known: BTreeMap::new(),
            revision: None,
        };
        write(&api, "a", "ready").await;
        write(&api, "b", "ready").await;
        watch.catch_up().await.unwrap();

        write(&api, "a", "unready").await;
        api.delete("b", &DeleteParams::default()).await.unwrap();
        write(&api, "a", "ready").await;
        restart_api_server(&cluster, &api).await;
        watch.catch_up().await.unwrap();
        let replayed = std::mem::take(&mut *seen.lock());
        assert_eq!(
            replayed,
            ["a=ready", "b=ready", "b deleted", "a=unready", "a=ready"]
        );

        write(&api, "a", "unready").await;
        write(&api, "a", "ready").await;
        cluster.compact_etcd().await.unwrap();
        restart_api_server(&cluster, &api).await;
        watch.catch_up().await.unwrap();
        assert_eq!(*seen.lock(), ["gap", "a=ready"]);
        cluster.stop().await.unwrap();
    }
}
