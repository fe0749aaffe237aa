//! A hub's own operations, on their way to the leader and back.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ledger::Operation;
use crate::Moment;
use crate::pool::NodeName;

/// An operation waits this long for a quorum. That outlasts an election.
pub const QUORUM_TIMEOUT: Duration = Duration::from_secs(3);

struct Ask {
    operation: Operation,
    deadline: Moment,
    sent_to: Option<NodeName>,
}

pub(super) struct Asks {
    open: BTreeMap<u64, Ask>,
    last: u64,
}

impl Asks {
    /// An answer to an earlier run must not pass for one to this.
    pub fn new(run: u64) -> Self {
        let open = BTreeMap::new();
        Self { open, last: run }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn is_granting(&self) -> bool {
        (self.open.values()).any(|ask| matches!(ask.operation, Operation::Grant(_)))
    }

    pub fn add(&mut self, now: Moment, operation: Operation) -> u64 {
        self.last = self.last.wrapping_add(1);
        let ask = Ask {
            operation,
            deadline: now + QUORUM_TIMEOUT,
            sent_to: None,
        };
        self.open.insert(self.last, ask);
        self.last
    }

    /// Those that have yet to be sent, which now count as sent to `leader`.
    pub fn take_unsent(&mut self, leader: &NodeName) -> Vec<(u64, Operation)> {
        let unsent = self.open.iter_mut().filter(|it| it.1.sent_to.is_none());
        Vec::from_iter(unsent.map(|(id, ask)| {
            ask.sent_to = Some(leader.clone());
            (*id, ask.operation.clone())
        }))
    }

    /// Whether `from` was the one to answer. One that it has not tried is sent again.
    pub fn handle_answer(&mut self, id: u64, from: &NodeName, was_tried: bool) -> bool {
        let ask = self.open.get_mut(&id);
        let Some(ask) = ask.filter(|ask| ask.sent_to.as_ref() == Some(from)) else {
            return false;
        };
        ask.sent_to = None;
        was_tried && self.open.remove(&id).is_some()
    }

    /// Gives up those that are overdue, and the writes that a former leader may have made.
    pub fn take_failed(&mut self, now: Moment, leader: Option<&NodeName>) -> Vec<u64> {
        let failed = self.open.extract_if(.., |_, ask| {
            let is_orphan = ask.sent_to.take_if(|to| Some(&*to) != leader).is_some();
            now >= ask.deadline || (is_orphan && !ask.operation.is_repeatable())
        });
        failed.map(|(id, _)| id).collect()
    }
}
