//! One peer as its caller knows it: when to call, what it answered, and whether to renew its lease.

use std::time::Duration;

use super::contact::Contact;
use super::reprieve::Reprieve;
use super::{Answer, CALL_TIMEOUT, Delegation, NodeName, Refusal};
use crate::Moment;

/// A reply stands for this long. It outlasts one call's period and its time-out.
const REPLY_LIFETIME: Duration = Duration::from_secs(4);
/// A leader stops vouching for a peer that has been silent for this long.
const OVERDUE: Duration = Duration::from_millis(2200);
/// A leader stops vouching for a peer that it has kept waiting for this long, so by its next round
/// of calls. Else a row of new leaders whose uplinks are silently dead could each vouch for a while.
const KEPT_WAITING: Duration = Duration::from_millis(500);
/// A peer whose kubelet has given no proof for this long is dead in the pool's eyes.
pub(super) const DEAD_AFTER: Duration = Duration::from_secs(5);
/// It must have been called for this much of that time, so that a second call fits.
const ASKED_FOR: Duration = Duration::from_secs(3);
/// A new member's hub must get its certificate and its roster before it can answer.
pub(super) const FIRST_CONTACT: Duration = Duration::from_secs(15);
/// By then a hub that is back has had its node's lease renewed, or has asked for a delegate.
const REPRIEVE_LINGERS: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Peer {
    pub contact: Contact,
    /// When it joined, until it has given a proof.
    pub newcomer_since: Option<Moment>,
    /// When the first call since its last proof was sent.
    asked_since: Option<Moment>,
    open_nonce: Option<u64>,
    /// Something is to be told that should not wait for the next period.
    urgent: bool,
    /// The last answer, and when its call was sent.
    answer: Option<(Answer, Moment)>,
    refused_alive: Option<Moment>,
    last_proof: Option<Moment>,
    waiting_since: Option<Moment>,
    renewing: bool,
    pub reprieve: Option<Reprieve>,
    /// When a proof last ended a reprieve that stood.
    came_back: Option<Moment>,
    pub renewed_serial: u64,
    pub needs_roster: bool,
}

impl Peer {
    pub fn call_is_due(&self, now: Moment, period: Duration) -> bool {
        let wait = match self.open_nonce {
            Some(_) => CALL_TIMEOUT,
            None if self.urgent => Duration::ZERO,
            None => period,
        };
        (self.contact.last_call()).is_none_or(|at| now.since(at) >= wait)
    }

    pub fn is_urgent(&self) -> bool {
        self.urgent
    }

    pub fn call_soon(&mut self) {
        self.urgent = true;
    }

    /// The hub answers for the peer, and so waits for it if it gives no proof. `interval` is how
    /// often the pool's kubelets renew.
    pub fn look_after(&mut self, now: Moment, interval: Duration) {
        self.reprieve = Some(Reprieve::after_call(self.reprieve.take(), now, interval));
    }

    pub fn handle_call_sent(&mut self, now: Moment, nonce: u64) {
        self.contact.handle_call_sent(now);
        self.asked_since.get_or_insert(now);
        self.open_nonce = Some(nonce);
        self.urgent = false;
    }

    /// Closes the open call and says when it was sent. Nothing else is a reply: not a recorded
    /// one, not a second one, not a late one.
    fn close_call(&mut self, now: Moment, nonce: u64) -> Option<Moment> {
        self.open_nonce.take_if(|open| *open == nonce)?;
        let sent = (self.contact.last_call()).filter(|sent| now.since(*sent) <= CALL_TIMEOUT)?;
        self.contact.handle_reply(now);
        Some(sent)
    }

    fn note_life(&mut self, now: Moment) {
        (self.last_proof, self.asked_since, self.newcomer_since) = (Some(now), None, None);
    }

    /// Takes an answer, and says whether it was one to the open call.
    pub fn handle_answer(&mut self, now: Moment, answer: Answer) -> bool {
        let Some(sent) = self.close_call(now, answer.nonce) else {
            return false;
        };
        let proof = answer.proof.filter(|proof| proof.time_left().is_some());
        self.answer = Some((Answer { proof, ..answer }, sent));
        self.refused_alive = None;
        if proof.is_some() {
            self.note_life(now);
        }
        let ended = self.reprieve.take_if(|_| proof.is_some());
        if ended.is_some_and(|reprieve| reprieve.stands(now)) {
            self.came_back = Some(now);
        }
        let waits =
            proof.is_some_and(|proof| proof.wants_delegate && proof.serial != self.renewed_serial);
        self.waiting_since = waits.then(|| self.waiting_since.unwrap_or(now));
        true
    }

    pub fn handle_refusal(&mut self, now: Moment, nonce: u64, refusal: Refusal) {
        if self.close_call(now, nonce).is_some() {
            self.answer = None;
            self.waiting_since = None;
            self.refused_alive = refusal.kubelet_alive.then_some(now);
            if refusal.kubelet_alive {
                self.note_life(now);
                self.reprieve = None;
            }
        }
    }

    /// The renewal that the last answer asks for, unless one is under way.
    pub fn start_renewal(&mut self, node: &NodeName) -> Option<Delegation> {
        if self.renewing || self.waiting_since.is_none() {
            return None;
        }
        let (answer, sent) = self.answer?;
        let proof = answer.proof?;
        // Counted from the call, so that no delay on the way makes a proof look younger.
        let not_after = sent + proof.time_left()?.min(REPLY_LIFETIME);
        self.renewing = true;
        Some(Delegation {
            node: node.clone(),
            proof,
            not_after,
        })
    }

    pub fn handle_renewal_ended(&mut self, serial: u64, stored: bool) {
        self.renewing = false;
        if stored {
            self.renewed_serial = serial;
            self.waiting_since = None;
            self.call_soon();
        }
    }

    fn answer_within(&self, now: Moment, span: Duration) -> Option<Answer> {
        let (answer, sent) = self.answer?;
        (now.since(sent) <= span).then_some(answer)
    }

    fn kept_waiting(&self, now: Moment) -> bool {
        self.waiting_since
            .is_some_and(|since| now.since(since) >= KEPT_WAITING)
    }

    fn is_reprieved(&self, now: Moment) -> bool {
        (self.reprieve.as_ref()).is_some_and(|reprieve| reprieve.stands(now))
            || (self.came_back).is_some_and(|at| now.since(at) <= REPRIEVE_LINGERS)
    }

    /// Whether this hub hears the peer and keeps up with its needs.
    pub fn is_looked_after(&self, now: Moment) -> bool {
        self.answer_within(now, OVERDUE).is_some()
            && !self.kept_waiting(now)
            && !self.is_reprieved(now)
    }

    /// Whether the peer is alive although this hub has not got its lease renewed.
    pub fn is_alive_unhelped(&self, now: Moment) -> bool {
        let heard = self.answer_within(now, REPLY_LIFETIME).is_some();
        let refuses = |at: Moment| now.since(at) <= REPLY_LIFETIME;
        (heard && self.waiting_since.is_some())
            || self.refused_alive.is_some_and(refuses)
            || self.is_reprieved(now)
    }

    /// Whether nothing shows that the peer cannot renew leases.
    pub fn may_delegate(&self, now: Moment) -> bool {
        self.contact.misses(now) == 0
            && self.refused_alive.is_none()
            && (self.answer).is_none_or(|(answer, _)| answer.can_delegate)
    }

    /// Whether the peer is fit to lead the group of `epoch`. An answer from before `leading_since`
    /// may be older than the reason for which that peer has just handed over.
    pub fn can_take_over(&self, now: Moment, epoch: u64, leading_since: Moment) -> bool {
        self.answer_within(now, OVERDUE.min(now.since(leading_since)))
            .is_some_and(|answer| answer.can_delegate && answer.epoch == epoch)
    }

    /// Whether the peer is dead, for a hub that has called it since `calling_since`; `None` while
    /// it is too early to say.
    pub fn is_dead(&self, now: Moment, calling_since: Moment) -> Option<bool> {
        let recent = |at: Moment| now.since(at) < DEAD_AFTER;
        if self.last_proof.is_some_and(recent) {
            return Some(false);
        }
        let starting = (self.answer_within(now, DEAD_AFTER)).is_some_and(|answer| answer.starting);
        let is_new = (self.newcomer_since).is_some_and(|at| now.since(at) < FIRST_CONTACT);
        let asked = self.asked_since.map(|at| at.max(calling_since));
        let was_asked = asked.is_some_and(|at| now.since(at) >= ASKED_FOR);
        (was_asked && !starting && !is_new).then_some(true)
    }
}
