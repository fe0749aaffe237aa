//! Faults that are less than a cut, and a kubelet and peers that meet them as the real ones do.

use super::Plant;
use super::control_plane::Outage;
use super::edge::{Edge, EdgeEvent};
use super::faults::Fault;
use super::world::{Event, Ms, SECOND, World};

const FIRST_BACKOFF: Ms = 200;
const LONGEST_BACKOFF: Ms = 7 * SECOND;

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
        self.cut || self.cloud_out || self.link == Link::Errs
    }

    /// Whether its other requests fail.
    pub fn is_cut(&self) -> bool {
        self.is_silenced() || self.link == Link::DropsLarge
    }

    /// Whether nothing is wrong at the node's own end.
    pub fn is_well(&self, now: Ms) -> bool {
        self.is_alive(now) && !self.cut && !self.slow && self.link == Link::Sound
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
            _ => return self.during(span, Fault::Outage(Outage::EtcdFrozen), Fault::OutageEnds),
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

    /// After five failed updates a kubelet only gets its lease, ever less often, until that works.
    /// Gives the time until its next get, if this turn's requests fail.
    pub fn kubelet_backoff(&mut self, node: usize) -> Option<Ms> {
        let is_told = self.planted(Plant::ErrorsReachKubelet);
        let edge = &mut self.edges[node];
        let fails =
            (edge.hub.is_none() && !edge.is_hubless) || (is_told && edge.link == Link::Errs);
        let next = |last: Ms| (last * 2).min(LONGEST_BACKOFF);
        edge.backoff = (self.setup.has_bad_links && fails && edge.kubelet_answers())
            .then(|| edge.backoff.map_or(FIRST_BACKOFF, next));
        edge.backoff
    }

    pub fn knock(&mut self, node: usize) {
        let (now, knocks) = (
            self.edges[node].clock(self.now),
            !self.planted(Plant::NoKnock),
        );
        let hub = self.edges[node].hub.as_mut();
        let Some(hub) = hub.filter(|_| self.setup.has_bad_links && knocks) else {
            return;
        };
        for name in hub.poll_knocks(now) {
            if let Some(peer) = self.index_of(name.as_str())
                && self.lan.is_wired(node, peer)
                && self.edges[peer].kubelet_answers()
            {
                let delay = self.rng.u64(2..if self.lan.rough { 800 } else { 10 });
                self.tell(node, delay, EdgeEvent::KnockAnswered(peer));
            }
        }
    }
}
