//! What kubelets report of their pods, passed from each hub straight to the others.
//!
//! Nothing is relayed, so a hub can speak for no pods but its own node's.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use super::Knowledge;
use crate::Moment;
use crate::pool::{CALL_TIMEOUT, NodeName, fan_out};

/// A hub reports on this many pods at most: twice what a kubelet can be set to run in practice.
pub const MAX_PODS: usize = 512;
/// A connected hub overrides the cloud only while the reporter keeps confirming for this long.
const CONFIRMATION_LIFETIME: Duration = Duration::from_secs(7);

/// Each bulletin may need a TLS handshake. If all of a large pool's hubs began theirs at once, as
/// after a power cut, none would finish in time and all would begin again.
pub(super) const MAX_UNANSWERED: usize = 16;

/// A kubelet repeats a failed patch every 10 s. One that it has not repeated for this long, with
/// the cloud in reach, was for a pod that is gone.
const ABANDONED_AFTER: Duration = Duration::from_secs(25);

/// The parts of a pod's status that decide its endpoint. `None` is "as the cloud has it".
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodStatus {
    /// Its `Ready` condition.
    pub ready: Option<bool>,
    /// Its addresses.
    pub addresses: Option<Vec<IpAddr>>,
}

impl PodStatus {
    /// This status, with what it leaves open taken from `base`.
    pub fn over(&self, base: &Self) -> Self {
        Self {
            ready: self.ready.or(base.ready),
            addresses: self.addresses.clone().or_else(|| base.addresses.clone()),
        }
    }
}

/// The latest that a kubelet has said of one pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodReport {
    /// The pod's UID.
    pub uid: String,
    /// What was said.
    pub status: PodStatus,
    /// Whether the cloud has heard it too.
    pub stored: bool,
}

/// Names one state of one hub's reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Edition {
    /// Differs between the hub's runs.
    pub run: u64,
    /// Counts the changes within a run; 0 while there has been nothing to say.
    pub serial: u64,
}

/// What two hubs exchange, the same in both directions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bulletin {
    /// The edition of the sender's reports.
    pub edition: Edition,
    /// Those reports, unless the receiver is known to have them.
    pub pods: Option<Arc<[PodReport]>>,
    /// The edition of the receiver's reports that the sender has.
    pub held: Edition,
}

#[derive(Debug)]
struct OwnPod {
    uid: String,
    /// The sum of the changes that the cloud has stored.
    stored: PodStatus,
    /// A kubelet's patch is relative to the cloud's copy, so each replaces the unstored one before.
    unstored: Option<PodStatus>,
    patched: Moment,
}

impl OwnPod {
    fn report(&self) -> Option<PodReport> {
        let status = self
            .unstored
            .as_ref()
            .unwrap_or(&self.stored)
            .over(&self.stored);
        (status != PodStatus::default()).then(|| PodReport {
            uid: self.uid.clone(),
            stored: status == self.stored,
            status,
        })
    }
}

#[derive(Debug, Default)]
struct Peer {
    edition: Edition,
    pods: Arc<[PodReport]>,
    /// The edition of this hub's reports that it has; `None` until it has been heard.
    has: Option<Edition>,
    /// When it last stood by `pods`.
    confirmed: Moment,
    sent: Option<(Moment, Edition)>,
    /// The bulletins that it has been sent since it was last heard.
    unanswered: u32,
    /// When it was last sent one although it had never been heard.
    hailed: Option<Moment>,
    /// It has joined since this hub first knew its pool, and has not been heard. It may have been
    /// dead for long, so it gets no more traffic than while it was of another site.
    is_unmet: bool,
}

/// One hub's reports, and those that it has from its peers.
///
/// Call the `handle_*` methods as things happen, and [`Self::poll_bulletins`] after them and a few
/// times a second. Send each bulletin to its peer, which hands it to [`Self::handle_bulletin`] and
/// replies with [`Self::bulletin_for`]; hand the reply to [`Self::handle_bulletin`] in turn.
#[derive(Debug)]
pub struct Reports {
    name: NodeName,
    edition: Edition,
    /// The least recently reported first.
    own: Vec<OwnPod>,
    published: Arc<[PodReport]>,
    peers: BTreeMap<NodeName, Peer>,
    knows_its_pool: bool,
    connected_since: Option<Moment>,
}

impl Reports {
    /// `run` must differ from run to run.
    pub fn new(name: NodeName, run: u64) -> Self {
        Self {
            name,
            edition: Edition { run, serial: 0 },
            own: Vec::new(),
            published: Arc::default(),
            peers: BTreeMap::new(),
            knows_its_pool: false,
            connected_since: None,
        }
    }

    /// The pool's members are these.
    pub fn handle_members<'a>(&mut self, members: impl Iterator<Item = &'a NodeName> + Clone) {
        let is_unmet = self.knows_its_pool;
        self.knows_its_pool |= members.clone().next().is_some();
        let others = members.filter(|name| **name != self.name);
        if others.clone().eq(self.peers.keys()) {
            return;
        }
        let mut before = std::mem::take(&mut self.peers);
        let newcomer = || Peer {
            is_unmet,
            ..Peer::default()
        };
        self.peers = others
            .map(|name| (name.clone(), before.remove(name).unwrap_or_else(newcomer)))
            .collect();
    }

    /// The hub has an uplink, or not.
    pub fn handle_uplink(&mut self, now: Moment, up: bool) {
        self.connected_since = up.then(|| self.connected_since.unwrap_or(now));
    }

    /// The kubelet has tried to patch a pod's status, and the cloud has `stored` the patch or not.
    pub fn handle_patch(&mut self, now: Moment, uid: &str, patch: PodStatus, stored: bool) {
        let known = self.own.iter().position(|pod| pod.uid == uid);
        let base = known
            .map(|at| self.own.remove(at).stored)
            .unwrap_or_default();
        let (stored, unstored) = if stored {
            (patch.over(&base), None)
        } else {
            (base, Some(patch))
        };
        if self.own.len() >= MAX_PODS {
            self.own.remove(0);
        }
        self.own.push(OwnPod {
            uid: uid.to_owned(),
            stored,
            unstored,
            patched: now,
        });
        self.publish();
    }

    fn drop_abandoned(&mut self, now: Moment) {
        let Some(connected) = self.connected_since else {
            return;
        };
        let count = self.own.len();
        self.own.retain(|pod| {
            pod.unstored.is_none() || now.since(pod.patched.max(connected)) < ABANDONED_AFTER
        });
        if self.own.len() < count {
            self.publish();
        }
    }

    fn publish(&mut self) {
        let mut reports: Vec<PodReport> = self.own.iter().filter_map(OwnPod::report).collect();
        reports.sort_by(|a, b| a.uid.cmp(&b.uid));
        // The first patch of a run replaces what the run before has said, even with nothing.
        if *reports != *self.published || self.edition.serial == 0 {
            self.published = reports.into();
            self.edition.serial += 1;
        }
    }

    /// The hub `from` sent a bulletin, or replied with one. A stranger's is ignored.
    pub fn handle_bulletin(&mut self, now: Moment, from: &NodeName, bulletin: Bulletin) {
        let Some(peer) = self.peers.get_mut(from) else {
            return;
        };
        (peer.has, peer.unanswered, peer.is_unmet) = (Some(bulletin.held), 0, false);
        let (old, new) = (peer.edition, bulletin.edition);
        // A hub that has just restarted knows nothing yet, which does not undo what it said before.
        let newer = new.serial > if new.run == old.run { old.serial } else { 0 };
        if let Some(pods) = bulletin.pods.filter(|pods| newer && pods.len() <= MAX_PODS) {
            (peer.edition, peer.pods) = (new, pods);
        }
        if peer.edition == new {
            peer.confirmed = now;
        }
    }

    /// What to say to a member.
    pub fn bulletin_for(&self, name: &NodeName) -> Option<Bulletin> {
        let peer = self.peers.get(name)?;
        Some(Bulletin {
            edition: self.edition,
            pods: self.is_behind(peer).then(|| self.published.clone()),
            held: peer.edition,
        })
    }

    fn is_behind(&self, peer: &Peer) -> bool {
        self.edition.serial > 0 && peer.has != Some(self.edition)
    }

    /// The bulletins to send now. A pool whose pods are at rest exchanges none.
    pub fn poll_bulletins(&mut self, now: Moment) -> Vec<(NodeName, Bulletin)> {
        self.drop_abandoned(now);
        let is_due = |peer: &Peer| {
            let overriding =
                self.connected_since.is_some() && peer.pods.iter().any(|pod| !pod.stored);
            let wanted = peer.has.is_none() || self.is_behind(peer) || overriding;
            let rested = |(at, sent): (Moment, Edition)| {
                sent != self.edition || now.since(at) >= CALL_TIMEOUT
            };
            wanted && peer.sent.is_none_or(rested)
        };
        let mut due: Vec<_> = self.peers.iter().filter(|(_, peer)| is_due(peer)).collect();
        due.sort_by_key(|(name, peer)| {
            let sent = peer.sent.map(|(at, _)| at);
            (peer.unanswered > 0, sent, **name < self.name)
        });
        // Hubs that start together would otherwise all shake hands with each other at once.
        let was_hailed = |peer: &&Peer| peer.hailed.is_some_and(|at| now.since(at) < CALL_TIMEOUT);
        let mut hails = self.peers.values().filter(was_hailed).count();
        due.retain(|(_, peer)| {
            hails += usize::from(peer.has.is_none());
            peer.has.is_some() || hails <= fan_out(self.peers.len() + 1)
        });
        let is_awaited = |peer: &&Peer| {
            peer.unanswered > 0
                && peer
                    .sent
                    .is_some_and(|(at, _)| now.since(at) < CALL_TIMEOUT)
        };
        let mut awaited = self.peers.values().filter(is_awaited).count();
        let has_room = |(_, peer): &(&NodeName, &Peer)| {
            awaited += 1;
            // Silent peers leave room for those that answer.
            awaited <= MAX_UNANSWERED / if peer.unanswered > 0 { 2 } else { 1 }
        };
        let due: Vec<_> = (due.into_iter().take_while(has_room))
            .filter_map(|(name, _)| Some((name.clone(), self.bulletin_for(name)?)))
            .collect();
        for (name, _) in &due {
            if let Some(peer) = self.peers.get_mut(name) {
                peer.sent = Some((now, self.edition));
                peer.hailed = peer.has.is_none().then_some(now).or(peer.hailed);
                peer.unanswered = peer.unanswered.saturating_add(1);
            }
        }
        due
    }

    /// What the hub routes by, given the pool's verdict. While the cloud can be asked, it knows
    /// better who is dead.
    pub fn knowledge(&self, now: Moment, dead: &[NodeName]) -> Knowledge {
        let cut_off = self.connected_since.is_none();
        let mut pods = BTreeMap::<NodeName, BTreeMap<String, PodStatus>>::new();
        for (node, pod) in self.in_force(now) {
            pods.entry(node.clone())
                .or_default()
                .insert(pod.uid.clone(), pod.status.clone());
        }
        let unmet = self.peers.iter().filter(|(_, peer)| peer.is_unmet);
        Knowledge {
            node: self.name.clone(),
            members: self.peers.keys().cloned().collect(),
            cut_off,
            dead: dead
                .iter()
                .chain(unmet.map(|(name, _)| name))
                .filter(|node| cut_off && **node != self.name)
                .cloned()
                .collect(),
            pods,
        }
    }

    /// Changes whenever [`Self::knowledge`] does for the same verdict, and costs far less.
    pub fn stamp(&self, now: Moment) -> u64 {
        let mut stamp = DefaultHasher::new();
        (self.connected_since.is_none(), self.edition).hash(&mut stamp);
        for (name, peer) in &self.peers {
            (name, peer.edition, peer.is_unmet, self.stands(now, peer)).hash(&mut stamp);
        }
        stamp.finish()
    }

    fn stands(&self, now: Moment, peer: &Peer) -> bool {
        let confirmed =
            |since: Moment| now.since(peer.confirmed.max(since)) < CONFIRMATION_LIFETIME;
        self.connected_since.is_none_or(confirmed)
    }

    /// The reports that are newer than the cloud's word as this hub has it: all of them while it
    /// is cut off, and otherwise those that the cloud has not heard.
    pub(super) fn in_force(&self, now: Moment) -> impl Iterator<Item = (&NodeName, &PodReport)> {
        let peers = self
            .peers
            .iter()
            .filter(move |(_, peer)| self.stands(now, peer));
        let sources = peers
            .map(|(name, peer)| (name, &peer.pods))
            .chain([(&self.name, &self.published)]);
        let reports = sources.flat_map(|(name, pods)| pods.iter().map(move |pod| (name, pod)));
        reports.filter(|(_, pod)| !pod.stored || self.connected_since.is_none())
    }
}
