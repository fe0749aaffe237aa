//! Starts and stops the node's spare pods, by what the site sees of their originals.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_core::Moment;
use holdfast_core::pool::NodeName;
use holdfast_core::routing::Knowledge;
use holdfast_core::standby::{Duty, Sight, Spares, Stage};
use holdfast_proto::names::{SPARE_INFIX, SPARE_LABEL, SPARE_RECORD};
use holdfast_proto::spares::SpareRecord;
use holdfast_wire::object::Object;
use tokio::sync::watch;

use crate::cache::Views;
use crate::journal::Journal;
use crate::pod_reports::Registers;
use crate::pool::SiteStatus;
use crate::supervisor;

const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// By the spare's UID.
pub(crate) type Stages = BTreeMap<String, Stage>;

pub(crate) struct Parts {
    pub(crate) node_name: NodeName,
    /// Keeps the stages, so that a spare that serves does so again after a reboot.
    pub(crate) file: PathBuf,
    pub(crate) views: Arc<Views>,
    pub(crate) site: watch::Receiver<SiteStatus>,
    pub(crate) knowledge: watch::Receiver<Option<Arc<Knowledge>>>,
    pub(crate) registers: watch::Receiver<Registers>,
    /// Tells the pool.
    pub(crate) has_spares: watch::Sender<bool>,
}

struct Spare {
    uid: String,
    namespace: String,
    name: String,
    duty: Duty,
}

pub(crate) fn start(parts: Parts) -> watch::Receiver<Arc<Stages>> {
    let (sink, stages) = watch::channel(Arc::default());
    supervisor::essential("spares", run(parts, sink));
    stages
}

async fn run(mut parts: Parts, sink: watch::Sender<Arc<Stages>>) {
    let (journal, mut earlier) = Journal::open(parts.file.clone(), "the spares' stages").await;
    let mut spares = Spares::resume(earlier.at_once().unwrap_or_default());
    sink.send_replace(Arc::new(spares.stages().clone()));
    let (origin, mut stamp, mut own) = (Instant::now(), 0, None);
    loop {
        let current = parts.views.census_stamp("v1", "pods");
        if std::mem::replace(&mut stamp, current) != current {
            own = read(&parts.views, &parts.node_name).or(own);
            (parts.has_spares).send_replace(own.as_ref().is_some_and(|it| !it.is_empty()));
        }
        if let Some(own) = own
            .as_ref()
            .filter(|it| !(it.is_empty() && spares.stages().is_empty()))
        {
            judge(
                &mut spares,
                Moment::after_origin(origin.elapsed()),
                &parts,
                own,
            );
            if **sink.borrow() != *spares.stages() {
                let before = sink.send_replace(Arc::new(spares.stages().clone()));
                journal.save(Some(spares.stages().clone()));
                log(own, &before, spares.stages());
            }
        }
        tokio::select! {
            Ok(()) = parts.site.changed() => {}
            Some(stages) = earlier.late() => spares = Spares::resume(stages),
            () = tokio::time::sleep(LOOK_AGAIN) => {}
        }
    }
}

fn judge(spares: &mut Spares, now: Moment, parts: &Parts, own: &[Spare]) {
    let dead = BTreeSet::from_iter(parts.site.borrow().dead.iter().map(|it| it.as_str().into()));
    let (knowledge, none) = (parts.knowledge.borrow().clone(), BTreeMap::new());
    let sight = Sight {
        dead: &dead,
        reports: knowledge.as_ref().map_or(&none, |known| &known.pods),
        registers: &parts.registers.borrow(),
        spare_label: SPARE_LABEL,
    };
    let own = own.iter().map(|it| (&*it.uid, &*it.namespace, &it.duty));
    spares.handle_sight(now, sight, own);
}

fn log(own: &[Spare], before: &Stages, now: &Stages) {
    for spare in own {
        if let Some(stage) = now
            .get(&spare.uid)
            .filter(|it| Some(*it) != before.get(&spare.uid))
        {
            let (namespace, pod) = (&spare.namespace, &spare.name);
            tracing::info!(namespace, pod, ?stage, "a spare has changed its stage");
        }
    }
}

/// `None` if the kubelet's pods are not known.
fn read(views: &Views, node: &NodeName) -> Option<Vec<Spare>> {
    let listing = views.pods_on(node.as_str())?;
    let named = listing.members().filter(|it| it.0.contains(SPARE_INFIX));
    Some(Vec::from_iter(named.filter_map(|(_, stored)| {
        let pod = Object {
            encoding: listing.representation.encoding,
            bytes: &stored
                .open()
                .filter(|_| listing.selects(stored) == Some(true))?,
        };
        let (meta, record) = (
            pod.meta().ok()?,
            pod.annotations().ok()?.remove(SPARE_RECORD)?,
        );
        Some(Spare {
            duty: SpareRecord::read(&record)?.duty,
            uid: meta.uid,
            namespace: meta.namespace,
            name: meta.name,
        })
    })))
}
