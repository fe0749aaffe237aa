//! The site's LAN: delay, reordering, loss, and partitions that may be one-way.

use super::world::{Ms, SECOND};

pub struct Lan {
    size: usize,
    blocked: Vec<bool>,
    /// When a roll call or its answer was last lost between each pair.
    last_loss: Vec<Ms>,
    pub rough: bool,
}

impl Lan {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            blocked: vec![false; size * size],
            last_loss: vec![0; size * size],
            rough: false,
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

    pub fn joins(&self, a: usize, b: usize) -> bool {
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
        if self.blocked[from * self.size + to] {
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
