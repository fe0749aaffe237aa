//! What a cut-off hub learns from its peers of what the cloud has done since: which pods their
//! nodes have now, and which of its own were evicted.

mod asker;
mod notices;
mod service;
mod wire;

use std::path::PathBuf;
use std::sync::Arc;

use holdfast_core::pool::NodeName;
use holdfast_core::routing::Knowledge;
use tokio::sync::{mpsc, watch};

use self::asker::Asker;
use self::notices::Notices;
use crate::cloud::Cloud;
use crate::identity::Trust;
use crate::mesh::Services;
use crate::pod_reports::Briefed;
use crate::pool::{SiteStatus, Surveyor};
use crate::supervisor;
use crate::uplink::Uplink;

pub(crate) struct Parts {
    pub(crate) node_name: NodeName,
    /// Keeps the notices.
    pub(crate) file: PathBuf,
    pub(crate) trust: Arc<Trust>,
    pub(crate) cloud: Cloud,
    pub(crate) settled_uplink: watch::Receiver<Uplink>,
    /// Down for as long as routing needs the peers' registers.
    pub(crate) caught_up: watch::Receiver<Uplink>,
    pub(crate) site: watch::Receiver<SiteStatus>,
    pub(crate) knowledge: watch::Receiver<Option<Arc<Knowledge>>>,
    pub(crate) surveyor: Surveyor,
}

/// Starts the tasks, and adds what they answer peers to `services`.
pub(crate) async fn start(parts: Parts, services: &mut Services) -> Briefed {
    let notices = Notices::open(parts.node_name, parts.file, parts.trust).await;
    let (heard, to_verify) = mpsc::channel(1);
    let asker = Asker {
        settled_uplink: parts.caught_up,
        site: parts.site.clone(),
        knowledge: parts.knowledge,
        surveyor: parts.surveyor,
        registers: watch::Sender::default(),
        notices: heard,
    };
    let briefed = Briefed {
        own_register: watch::Sender::default(),
        registers: asker.registers.subscribe(),
        evicted: notices.evicted(),
    };
    let answers = service::Answers {
        site: parts.site,
        settled_uplink: parts.settled_uplink.clone(),
        register: briefed.own_register.clone(),
        notice: notices.carried(),
    };
    answers.offer(services);
    supervisor::restarting("briefings", move || asker.clone().run());
    let keeping = notices.run(parts.cloud, parts.settled_uplink, to_verify);
    supervisor::essential("eviction notices", keeping);
    briefed
}
