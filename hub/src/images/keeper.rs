//! Finds which images the node needs, pulls those that it lacks, and pins them all.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use super::store::Store;
use crate::cache::Cache;
use crate::supervisor;

const LOOK_AT_PODS: Duration = Duration::from_secs(5);
/// A tag may have moved. After a failed pull the wait doubles up to this.
const CHECK_EVERY: Duration = Duration::from_secs(600);
const FIRST_RETRY: Duration = Duration::from_secs(15);
/// The kubelet has the pod's pull secrets, so it gets the first turn.
const KUBELETS_TURN: Duration = Duration::from_secs(60);

pub(crate) struct Parts {
    pub(crate) node_name: String,
    pub(crate) runtime_socket: Option<PathBuf>,
    pub(crate) cache: Arc<Cache>,
    /// The pool's `spec.images`.
    pub(crate) of_pool: watch::Receiver<Option<Vec<String>>>,
}

/// What is wrong with an image that the node needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Lack {
    /// With the runtime's words on the last pull.
    Absent(String),
    Unpinned,
    /// The runtime cannot be asked.
    Unknown(String),
}

/// By the image's reference.
type Lacks = BTreeMap<String, Lack>;

#[derive(Clone, Default, PartialEq, Eq)]
struct Needs {
    of_pool: BTreeSet<String>,
    /// `None` while the kubelet's pods are not known. With each, whether it may be pulled.
    of_pods: Option<BTreeMap<String, bool>>,
}

pub(crate) fn start(parts: Parts) -> watch::Receiver<Lacks> {
    let (sink, lacks) = watch::channel(Lacks::new());
    supervisor::essential("images", run(parts, sink));
    lacks
}

async fn run(mut parts: Parts, sink: watch::Sender<Lacks>) {
    parts.cache.loaded().await;
    let (mut needs, mut stamp, mut absent_since) = (Needs::default(), 0, BTreeMap::new());
    let (mut due, mut retry) = (Instant::now(), FIRST_RETRY);
    loop {
        let (before, current) = (needs.clone(), parts.cache.views.census_stamp("v1", "pods"));
        needs.of_pool = parts
            .of_pool
            .borrow_and_update()
            .iter()
            .flatten()
            .cloned()
            .collect();
        if std::mem::replace(&mut stamp, current) != current {
            needs.of_pods = of_pods(&parts);
        }
        if needs != before {
            (due, retry) = (Instant::now(), FIRST_RETRY);
        }
        if Instant::now() >= due {
            let store = Store::at(parts.runtime_socket.clone());
            let tended = tend(&store, &needs, &mut absent_since).await;
            let has_asked = tended.is_ok();
            let lacks = tended.unwrap_or_else(|failure| {
                let unknown =
                    |it: &String| (it.clone(), Lack::Unknown(failure.message().to_owned()));
                needs.of_pool.iter().map(unknown).collect()
            });
            let is_whole = has_asked
                && absent_since.is_empty()
                && lacks.values().all(|it| *it == Lack::Unpinned);
            due = Instant::now() + if is_whole { CHECK_EVERY } else { retry };
            retry = CHECK_EVERY.min(retry * 2);
            sink.send_replace(lacks);
        }
        if let Ok(Err(_)) = timeout(LOOK_AT_PODS, parts.of_pool.changed()).await {
            sleep(LOOK_AT_PODS).await;
        }
    }
}

async fn tend(
    store: &Store,
    needs: &Needs,
    absent_since: &mut BTreeMap<String, Instant>,
) -> Result<Lacks, Status> {
    let of_pods = needs.of_pods.iter().flatten();
    let all = BTreeMap::from_iter(
        of_pods
            .map(|(it, may)| (it, *may))
            .chain(needs.of_pool.iter().map(|it| (it, true))),
    );
    let (before, mut present, mut absent) = (std::mem::take(absent_since), Vec::new(), Vec::new());
    for (reference, may_pull) in &all {
        match store.find(reference).await {
            Ok(Some(image)) => present.push(image),
            Err(failure) if failure.code() == tonic::Code::Unavailable => {
                return Err(failure);
            }
            _ => absent.push((*reference, *may_pull)),
        }
    }
    // Another runtime has no such call, which shows below.
    store.pin(&present, needs.of_pods.is_some()).await.ok();
    let mut lacks = Lacks::new();
    for (reference, may_pull) in absent {
        let since = before.get(reference).copied().unwrap_or_else(Instant::now);
        absent_since.insert(reference.clone(), since);
        if !needs.of_pool.contains(reference) && since.elapsed() < KUBELETS_TURN {
            continue;
        }
        let pulled = match may_pull {
            true => store.pull(reference).await,
            false => Err(Status::not_found("its imagePullPolicy is Never")),
        };
        match pulled {
            Ok(()) => {
                tracing::info!(image = reference, "pulled an image that the node must keep");
                store
                    .pin(store.find(reference).await?.as_slice(), false)
                    .await
                    .ok();
            }
            Err(failure) => drop(lacks.insert(
                reference.clone(),
                Lack::Absent(failure.message().to_owned()),
            )),
        }
    }
    // The runtime takes a moment to notice a label.
    sleep(Duration::from_secs(1)).await;
    for reference in all.into_keys() {
        if store
            .find(reference)
            .await
            .is_ok_and(|it| it.is_some_and(|image| !image.pinned))
        {
            lacks.insert(reference.clone(), Lack::Unpinned);
        }
    }
    Ok(lacks)
}

fn of_pods(parts: &Parts) -> Option<BTreeMap<String, bool>> {
    let (listing, mut images) = (
        parts.cache.views.pods_on(&parts.node_name)?,
        BTreeMap::new(),
    );
    for (_, stored) in listing
        .members()
        .filter(|it| listing.selects(it.1) == Some(true))
    {
        let pod = listing.parse(stored)?;
        if matches!(
            pod["status"]["phase"].as_str(),
            Some("Succeeded" | "Failed")
        ) {
            continue;
        }
        let lists = ["initContainers", "containers"].map(|kind| pod["spec"][kind].as_array());
        for container in lists.into_iter().flatten().flatten() {
            *images
                .entry(container["image"].as_str()?.to_owned())
                .or_default() |= container["imagePullPolicy"] != "Never";
        }
    }
    Some(images)
}
