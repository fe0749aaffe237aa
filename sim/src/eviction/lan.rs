//! The site's LAN: delay, reordering, loss, and partitions that may be one-way.

use super::world::{Ms, SECOND};

pub struct Lan {
    size: usize,
    blocked: Vec<bool>,
    /// When a roll call or its answer was last lost between each pair.
    last_loss: Vec<Ms>,
    pub rough: bool,
    /// This node's peer port is closed both ways. Its kubelet's is not.
    pub firewalled: Option<usize>,
}

impl Lan {
    pub fn new(size: usize, firewalled: Option<usize>) -> Self {
        Self {
            size,
            blocked: vec![false; size * size],
            last_loss: vec![0; size * size],
            rough: false,
            firewalled,
        }
    }

    pub fn block(&mut self, from: usize, to: usize) {
        self.blocked[from * self.size + to] = true;
    }

    pub fn rejoin(&mut self) {
        self.blocked.fill(false);
    }

    pub fn is_whole(&self) -> bool {
        !self.blocked.contains(&true)
    }

    pub fn has_open_port(&self, node: usize) -> bool {
        self.firewalled != Some(node)
    }

    /// Whether two hubs can talk.
    pub fn joins(&self, a: usize, b: usize) -> bool {
        self.is_wired(a, b) && self.has_open_port(a) && self.has_open_port(b)
    }

    pub fn is_wired(&self, a: usize, b: usize) -> bool {
        !self.blocked[a * self.size + b] && !self.blocked[b * self.size + a]
    }

    /// How long a message takes; `None` if it is lost.
    ///
    /// A rough LAN loses Raft messages freely. It loses a pair's roll calls at most once in 10 s,
    /// since a peer that loses them all is not one that "can be reached": that is a partition.
    pub fn transit(
        &mut self,
        now: Ms,
        (from, to): (usize, usize),
        roll_call: bool,
        rng: &mut fastrand::Rng,
    ) -> Option<Ms> {
        if self.blocked[from * self.size + to]
            || !self.has_open_port(from)
            || !self.has_open_port(to)
        {
            return None;
        }
        if !self.rough {
            return Some(rng.u64(1..5));
        }
        if rng.u8(..5) == 0 {
            let last_loss = &mut self.last_loss[from.min(to) * self.size + from.max(to)];
            if !roll_call {
                return None;
            }
            if now - *last_loss > 10 * SECOND {
                *last_loss = now;
                return None;
            }
        }
        Some(rng.u64(1..400))
    }
}
