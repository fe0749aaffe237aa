//! Faults that are less than a cut, and a kubelet and peers that meet them as the real ones do.
//!
//! Only a run on bad links has these, so that the seeds of the others keep their meaning.

use super::Plant;
use super::edge::{Edge, EdgeEvent};
use super::faults::Fault;
use super::world::{Event, Ms, SECOND, World};

const FIRST_BACKOFF: Ms = 200;
const LONGEST_BACKOFF: Ms = 7 * SECOND;
/// Without etcd for this long, the controller manager loses its lease and starts again.
const MANAGER_GIVES_UP: Ms = 10 * SECOND;

/// What an uplink does while it is not cut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Link {
    #[default]
    Sound,
    /// The API server's address answers everything at once, with an error.
    Errs,
    /// A node's own renewals fit through on their open connection, and nothing else does.
    DropsLarge,
    /// It is so thin, or so far, that a round trip takes this long.
    Crawls(Ms),
}

impl Edge {
    /// Whether its own renewals fail.
    pub fn is_silenced(&self) -> bool {
        self.cut || self.etcd_frozen || self.link == Link::Errs
    }

    /// Whether its other requests fail.
    pub fn is_cut(&self) -> bool {
        self.is_silenced() || self.link == Link::DropsLarge
    }

    pub fn kubelet_answers(&self) -> bool {
        !self.powered_off && !self.kubelet_dead
    }
}

impl World {
    pub fn draw_bad_link(&mut self, node: usize, span: Ms) {
        let link = match self.rng.u8(..8) {
            0 | 1 => Link::Errs,
            2 | 3 => Link::DropsLarge,
            4 | 5 => Link::Crawls(self.rng.u64(SECOND..=4 * SECOND)),
            6 => return self.crash_in_a_loop(node, span),
            _ if self.edges[node].etcd_frozen => return,
            _ => return self.during(span, Fault::FreezeEtcd, Fault::ThawEtcd(span)),
        };
        let nodes = match self.rng.u8(..4) {
            0 => 0..self.names.len(),
            _ => node..node + 1,
        };
        for node in nodes {
            self.during(
                span,
                Fault::Link(node, link),
                Fault::Link(node, Link::Sound),
            );
        }
    }

    fn crash_in_a_loop(&mut self, node: usize, span: Ms) {
        for at in (0..span).step_by(3 * SECOND as usize) {
            self.after(at, Event::Fault(Fault::KillHub(node)));
            self.after(at + 2900, Event::Fault(Fault::StartHub(node)));
        }
    }

    pub fn thaw_etcd(&mut self, frozen_for: Ms) {
        for node in 0..self.names.len() {
            if std::mem::take(&mut self.edges[node].etcd_frozen) && frozen_for > MANAGER_GIVES_UP {
                self.stock.hear(self.now, node);
            }
        }
    }

    pub fn is_etcd_frozen(&self) -> bool {
        self.edges.iter().any(|edge| edge.etcd_frozen)
    }

    /// After five failed updates a kubelet only gets its lease, ever less often, until that works.
    /// Gives the time until its next get, if this turn's requests fail.
    pub fn kubelet_backoff(&mut self, node: usize) -> Option<Ms> {
        let is_told = self.planted(Plant::ErrorsReachKubelet);
        let edge = &mut self.edges[node];
        let fails = edge.hub.is_none() || (is_told && edge.link == Link::Errs);
        let next = |last: Ms| (last * 2).min(LONGEST_BACKOFF);
        edge.backoff = (self.has_bad_links && fails && edge.kubelet_answers())
            .then(|| edge.backoff.map_or(FIRST_BACKOFF, next));
        edge.backoff
    }

    pub fn knock(&mut self, node: usize) {
        let (now, knocks) = (
            self.edges[node].clock(self.now),
            !self.planted(Plant::NoKnock),
        );
        let hub = self.edges[node].hub.as_mut();
        let Some(hub) = hub.filter(|_| self.has_bad_links && knocks) else {
            return;
        };
        for name in hub.poll_knocks(now) {
            if let Some(peer) = self.index_of(name.as_str())
                && self.lan.joins(node, peer)
                && self.edges[peer].kubelet_answers()
            {
                let delay = self.rng.u64(2..if self.lan.rough { 800 } else { 10 });
                self.tell(node, delay, EdgeEvent::KnockAnswered(peer));
            }
        }
    }
}
