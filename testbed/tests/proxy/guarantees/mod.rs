//! etcd's watch guarantees, checked for informers of each kind while everything around them fails.
//!
//! `HOLDFAST_SEED` picks other writes and faults.

mod history;
mod shared;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use holdfast_testbed::{Process, wait};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use self::history::{Objects, Seen, Write};
use crate::client::{Client, JSON, PROTOBUF, text};
use crate::edge::{Edge, HISTORY, WAIT_TIMEOUT};

const SELECTOR: &str = "labelSelector=in%3Dyes";

#[derive(Clone, Copy, Debug)]
enum Start {
    List,
    Pages,
    StreamingList,
}

#[derive(Clone, Copy)]
enum Fault {
    Flap,
    Kill,
    OutageWithCompaction,
    OutageWithKill,
}

struct Informer {
    client: Client,
    collection: String,
    start: Start,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    history: Vec<Seen>,
    objects: Objects,
    position: Option<u64>,
    must_list: bool,
    gone: usize,
}

fn version(object: &Value) -> u64 {
    text(object, "resourceVersion").parse().unwrap()
}

impl Record {
    fn note(&mut self, seen: Seen) {
        let version = match &seen {
            Seen::List(version, objects) => {
                (self.objects, self.must_list) = (objects.clone(), false);
                version
            }
            Seen::Event {
                change,
                name,
                version,
            } => {
                match change.as_str() {
                    "DELETED" => self.objects.remove(name),
                    _ => self.objects.insert(name.clone(), *version),
                };
                version
            }
            Seen::Bookmark(version) => version,
        };
        self.position = Some(*version);
        self.history.push(seen);
    }
}

impl Informer {
    async fn run(self: Arc<Self>) {
        loop {
            let _ = self.list_and_watch().await;
            sleep(Duration::from_millis(200)).await;
        }
    }

    async fn list_and_watch(&self) -> Result<()> {
        let (position, must_list) = {
            let record = self.record.lock();
            (
                record.position,
                record.must_list || record.position.is_none(),
            )
        };
        let not_older = format!(
            "resourceVersion={}&resourceVersionMatch=NotOlderThan",
            position.unwrap_or(0)
        );
        let mut initial = None;
        let from = match (must_list, self.start) {
            (false, _) => format!("resourceVersion={}", position.unwrap()),
            (true, Start::List) => return self.list(&not_older, "").await,
            (true, Start::Pages) => return self.list(&not_older, "&limit=2").await,
            (true, Start::StreamingList) => {
                initial = Some(Objects::new());
                format!("{not_older}&sendInitialEvents=true")
            }
        };
        let target = format!(
            "{}?{SELECTOR}&watch=true&allowWatchBookmarks=true&timeoutSeconds=12&{from}",
            self.collection
        );
        let mut watch = self.client.watch(&target).await?;
        while let Some((change, object)) = watch.next().await? {
            let mut record = self.record.lock();
            match (change.as_str(), &mut initial) {
                ("ERROR", _) if object["code"] == 410 => {
                    (record.must_list, record.gone) = (true, record.gone + 1)
                }
                ("ERROR", _) => {}
                ("ADDED", Some(objects)) => {
                    objects.extend([(text(&object, "name"), version(&object))])
                }
                ("BOOKMARK", Some(_)) => {
                    record.note(Seen::List(version(&object), initial.take().unwrap()))
                }
                ("BOOKMARK", None) => record.note(Seen::Bookmark(version(&object))),
                _ => record.note(Seen::Event {
                    name: text(&object, "name"),
                    version: version(&object),
                    change,
                }),
            }
        }
        Ok(())
    }

    async fn list(&self, first: &str, limit: &str) -> Result<()> {
        let (mut objects, mut query) = (Objects::new(), first.to_owned());
        loop {
            let answer = self
                .client
                .get(&format!("{}?{SELECTOR}{limit}&{query}", self.collection))
                .await?;
            ensure!(answer.code == 200, "try again");
            let page = answer.ok();
            objects.extend(
                page["items"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|item| (text(item, "name"), version(item))),
            );
            if text(&page, "continue").is_empty() {
                self.record.lock().note(Seen::List(version(&page), objects));
                return Ok(());
            }
            query = format!("continue={}", text(&page, "continue"));
        }
    }
}

/// Changes the objects of one collection at random.
struct Writer {
    collection: String,
    existing: BTreeSet<String>,
    writes: Vec<Write>,
}

impl Writer {
    async fn write(&mut self, admin: &Client, random: &mut Rng) -> Result<()> {
        let name = format!("o{}", random.u8(..6));
        let (path, selected) = (format!("{}/{name}", self.collection), random.u8(..4) > 0);
        let filler = format!(
            "{}{}",
            self.writes.len(),
            "x".repeat(if random.u8(..8) == 0 { 150_000 } else { 10 })
        );
        let metadata = json!({"name": name, "labels": {"in": if selected { "yes" } else { "no" }}, "annotations": {"filler": filler}});
        let object = json!({"metadata": metadata, "template": {"spec": {"containers": [{"name": "c", "image": "i"}]}}, "spec": {"clusterIP": "None"}});
        let (answer, selected) = if self.existing.insert(name.clone()) {
            (
                admin.call("POST", &self.collection, &object).await?,
                selected,
            )
        } else if random.u8(..4) > 0 {
            (
                admin
                    .call("PATCH", &path, &json!({"metadata": metadata}))
                    .await?,
                selected,
            )
        } else {
            self.existing.remove(&name);
            (admin.call("DELETE", &path, &Value::Null).await?, false)
        };
        self.writes.push(Write {
            version: version(&answer.ok()),
            name,
            selected,
        });
        Ok(())
    }
}

#[tokio::test]
async fn every_informer_sees_a_true_history_and_ends_with_the_truth() -> Result<()> {
    let seed = std::env::var("HOLDFAST_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let mut random = Rng::with_seed(seed);
    let edge = Edge::start("guarantees").await?;
    // A deletion of either returns the object, and so its version. Only one has a watch cache.
    let mut writers = ["serviceaccounts", "podtemplates"].map(|resource| Writer {
        collection: edge.path(resource),
        existing: BTreeSet::new(),
        writes: Vec::new(),
    });
    let kinds = [
        (0, JSON, Start::List),
        (0, JSON, Start::StreamingList),
        (0, PROTOBUF, Start::StreamingList),
        (0, PROTOBUF, Start::Pages),
        (1, JSON, Start::Pages),
        (1, PROTOBUF, Start::List),
    ];
    let informers = kinds.map(|(writer, accept, start)| {
        let informer = Arc::new(Informer {
            client: edge.pod.accepting(accept),
            collection: writers[writer].collection.clone(),
            start,
            record: Mutex::default(),
        });
        (writer, informer.clone(), tokio::spawn(informer.run()))
    });
    let mut faults = [
        Fault::Flap,
        Fault::Kill,
        Fault::Kill,
        Fault::OutageWithCompaction,
        Fault::OutageWithKill,
    ];
    random.shuffle(&mut faults);
    let mut churn = async |writers: &mut [Writer; 2]| {
        for _ in 0..random.usize(15..30) {
            writers[random.usize(..2)]
                .write(&edge.admin, &mut random)
                .await?;
        }
        anyhow::Ok(())
    };
    let converge = async |writers: &[Writer; 2]| {
        let agrees = |(writer, informer, _): &(usize, Arc<Informer>, _)| {
            let record = informer.record.lock();
            record.position.is_some()
                && record.objects == history::state_at(&writers[*writer].writes, u64::MAX)
        };
        wait::until("every informer to have the truth", WAIT_TIMEOUT, || async {
            Ok(informers.iter().all(agrees).then_some(()))
        })
        .await
        .with_context(|| format!("seed {seed}"))
    };
    wait::until("the informers to share feeds", WAIT_TIMEOUT, || async {
        let feeds = edge.status("/sharedFeeds").await?;
        Ok((feeds.as_array().map(Vec::len) == Some(writers.len())).then_some(()))
    })
    .await?;
    let mut offline_lists = Vec::new();
    for fault in faults {
        converge(&writers).await?;
        churn(&mut writers).await?;
        match fault {
            Fault::Flap => edge.cluster.cut(&edge.name).await?,
            Fault::Kill => edge.cluster.restart(&edge.name, Process::Hub).await?,
            Fault::OutageWithCompaction | Fault::OutageWithKill => edge.cut().await?,
        }
        churn(&mut writers).await?;
        if let Fault::OutageWithCompaction = fault {
            let _history = HISTORY.write().await;
            edge.cluster.compact_etcd().await?;
        }
        if let Fault::OutageWithKill = fault {
            edge.restart_hub().await?;
        }
        if let Fault::OutageWithCompaction | Fault::OutageWithKill = fault {
            for (writer, like, _) in &informers {
                let newcomer = Informer {
                    client: like.client.clone(),
                    collection: like.collection.clone(),
                    start: Start::Pages,
                    record: Mutex::default(),
                };
                newcomer.list("", "&limit=2").await?;
                offline_lists.push((*writer, newcomer.record.into_inner().history));
            }
        }
        edge.heal().await?;
        churn(&mut writers).await?;
    }
    converge(&writers).await?;

    let mut gone = 0;
    for (writer, informer, task) in informers {
        task.abort();
        assert!(task.await.unwrap_err().is_cancelled());
        let record = informer.record.lock();
        assert_eq!(
            history::check(&writers[writer].writes, &record.history),
            Ok(()),
            "seed {seed}, {:?}",
            informer.start
        );
        assert!(record.history.len() > 30, "too little was seen");
        gone += record.gone;
    }
    assert!(gone > 0, "the compaction has had no effect");
    for (writer, list) in offline_lists {
        assert_eq!(
            history::check(&writers[writer].writes, &list),
            Ok(()),
            "seed {seed}"
        );
    }
    assert_eq!(edge.status("/cache/discarded").await?, Value::Null);
    edge.finish().await
}
