//! Whom a hub calls that does not lead. In a pool of n, those are O(log n) members at a time, unless
//! few hubs have an uplink.

use std::time::Duration;

use super::messages::CALL_TIMEOUT;
use super::roll::Peer;
use crate::Moment;

/// In a small pool, each hub checks this often that it can still hear each other one.
const SHORTEST_ROUND: Duration = Duration::from_secs(10);
const ROUND_PER_MEMBER: Duration = Duration::from_secs(2);

/// How many peers a hub may call at once. In a pool of up to nine, that is all of them.
pub(crate) fn fan_out(members: usize) -> usize {
    members.next_power_of_two().ilog2() as usize + 4
}

/// The indices that the hub at `own` stands in for: those after it, around the roster, until it has
/// passed enough hubs with an uplink. Each member thus has that many callers, or all that there are.
pub(super) fn charges(now: Moment, own: usize, peers: &[Peer]) -> Vec<usize> {
    let mut wanted = fan_out(peers.len());
    let indices = (1..peers.len()).map(|step| (own + step) % peers.len());
    let is_charge = |index: &usize| {
        let is_charge = wanted > 0;
        wanted = wanted.saturating_sub(peers[*index].may_delegate(now).into());
        is_charge
    };
    indices.take_while(is_charge).collect()
}

/// What calls in turn are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// To tell the cloud whom the hub can hear.
    Hearing,
    /// To find who is dead, with no leader and no cloud.
    Survey,
}

/// Calls all members in turn, at a bounded rate.
#[derive(Debug, Default)]
pub(super) struct Rounds {
    last_poll: Moment,
    /// How many calls may be made.
    allowance: f32,
}

impl Rounds {
    /// The indices to call now, of those `free` of any other call.
    pub fn poll(
        &mut self,
        now: Moment,
        purpose: Purpose,
        peers: &[Peer],
        free: impl Iterator<Item = usize>,
    ) -> Vec<usize> {
        let most = fan_out(peers.len()) as f32;
        let (rate, round) = match purpose {
            Purpose::Survey => (most, CALL_TIMEOUT),
            Purpose::Hearing => {
                let round = ROUND_PER_MEMBER * peers.len() as u32;
                (most / 2.0, round.max(SHORTEST_ROUND))
            }
        };
        let elapsed = now.since(std::mem::replace(&mut self.last_poll, now));
        self.allowance = (self.allowance + rate * elapsed.as_secs_f32()).min(most);
        let is_due = |index: &usize| {
            let (peer, is_missed) = (&peers[*index], peers[*index].contact.misses(now) > 0);
            peer.call_is_due(now, if is_missed { CALL_TIMEOUT } else { round })
        };
        let mut due: Vec<usize> = free.filter(is_due).collect();
        due.sort_by_key(|index| {
            let contact = &peers[*index].contact;
            (!contact.is_in_doubt(now), contact.last_call())
        });
        due.truncate(self.allowance as usize);
        self.allowance -= due.len() as f32;
        due
    }
}
