//! Pools with `spec.relay`: a node whose own link is cut has a way for as long as a peer carries it.

use super::bad_links::Link;
use super::faults::Fault;
use super::world::{Ms, SECOND, World};

#[derive(Clone, Copy, Debug, Default)]
pub struct Relay {
    pub own_link_is_cut: bool,
    pub via: Option<usize>,
    /// When its next probe through a peer ends.
    next_probe: Ms,
}

impl World {
    /// The hubs find and lose their relays.
    pub fn steer_relays(&mut self) {
        for node in 0..self.names.len() {
            let relay = self.edges[node].relay;
            match relay.via {
                Some(peer) if !self.can_relay(peer, node) => {
                    self.inject(Fault::Relayed(node, None))
                }
                None if self.has_relays
                    && relay.own_link_is_cut
                    && self.now >= relay.next_probe =>
                {
                    self.edges[node].relay.next_probe = self.now + self.rng.u64(SECOND..6 * SECOND);
                    let peer = self.peers(node).find(|peer| self.can_relay(*peer, node));
                    if peer.is_some() {
                        self.inject(Fault::Relayed(node, peer));
                    }
                }
                _ => {}
            }
        }
    }

    pub fn set_way(&mut self, node: usize, own_link_is_cut: bool, via: Option<usize>) {
        let edge = &mut self.edges[node];
        (edge.relay.own_link_is_cut, edge.relay.via) = (own_link_is_cut, via);
        edge.cut = own_link_is_cut && via.is_none();
    }

    fn can_relay(&self, peer: usize, node: usize) -> bool {
        let takes_part = |it: usize| self.edges[it].hub_runs(self.now) && self.edges[it].certified;
        let carrier = &self.edges[peer];
        (self.has_relays && takes_part(peer) && takes_part(node) && self.lan.joins(node, peer))
            && self.api.nodes[peer].pool == self.api.nodes[node].pool
            && !(carrier.relay.own_link_is_cut || carrier.belief.down)
            && carrier.link == Link::Sound
    }
}
