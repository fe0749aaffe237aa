//! Lifting the time limits from a pod's tolerations, and putting them back.

use serde::{Deserialize, Serialize};

/// Which of the two NoExecute taints of a node that is not Ready a toleration matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Covers {
    /// `node.kubernetes.io/not-ready`.
    NotReady,
    /// `node.kubernetes.io/unreachable`.
    Unreachable,
    /// Both: it has no key.
    Both,
}

/// A toleration that matches either taint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Toleration {
    /// What it matches.
    pub covers: Covers,
    /// Its `tolerationSeconds`.
    pub seconds: Option<i64>,
}

/// A time limit that was lifted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lifted {
    /// What its toleration matches.
    pub covers: Covers,
    /// How many tolerations before that one match the same.
    pub nth: usize,
    /// The limit.
    pub seconds: i64,
}

/// A pod's matching tolerations in their order, and the record on the pod of what was lifted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tolerations {
    /// The tolerations. A change keeps their order, and can only append.
    pub entries: Vec<Toleration>,
    /// Empty if the pod carries no record.
    pub lifted: Vec<Lifted>,
}

impl Tolerations {
    /// The same with no time limit under either taint; `None` if there is none already.
    pub(super) fn lift(&self) -> Option<Self> {
        let mut next = self.clone();
        for covers in [Covers::NotReady, Covers::Unreachable] {
            let matches = |entry: &Toleration| [covers, Covers::Both].contains(&entry.covers);
            // Kubernetes never lets a toleration be removed. Zero seconds evicts as none does.
            if !next.entries.iter().any(matches) {
                let seconds = Some(0);
                next.entries.push(Toleration { covers, seconds });
            }
        }
        for (nth, entry) in numbered(&mut next.entries) {
            let Some(seconds) = entry.seconds.take() else {
                continue;
            };
            let covers = entry.covers;
            next.lifted
                .retain(|old| (old.covers, old.nth) != (covers, nth));
            next.lifted.push(Lifted {
                covers,
                nth,
                seconds,
            });
        }
        (next != *self).then_some(next)
    }

    /// The same with the recorded limits back; `None` if there is no record.
    pub(super) fn restore(&self) -> Option<Self> {
        if self.lifted.is_empty() {
            return None;
        }
        let mut entries = self.entries.clone();
        for (nth, entry) in numbered(&mut entries) {
            let mut records = self.lifted.iter();
            let record = records.find(|old| (old.covers, old.nth) == (entry.covers, nth));
            entry.seconds = entry.seconds.or(record.map(|old| old.seconds));
        }
        let lifted = Vec::new();
        Some(Self { entries, lifted })
    }
}

fn numbered(entries: &mut [Toleration]) -> impl Iterator<Item = (usize, &mut Toleration)> {
    let mut seen = [0; 3];
    entries.iter_mut().map(move |entry| {
        let count = &mut seen[entry.covers as usize];
        *count += 1;
        (*count - 1, entry)
    })
}
