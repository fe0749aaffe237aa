//! The API server: versioned records, writes that arrive late, and every past state.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;

use holdfast_core::ipam::{Record, Report, Snapshot, Write};

/// The cluster at one revision.
#[derive(Clone, Default)]
pub struct State {
    pub snapshot: Snapshot,
    /// Each record's resourceVersion.
    pub versions: BTreeMap<String, usize>,
    pub node_uids: BTreeMap<String, String>,
}

pub enum Change {
    Grant(Write),
    Report(Report),
}

/// A write on its way.
pub struct Request {
    pub node: String,
    /// The version that it is conditional on, if it is conditional.
    pub version: Option<usize>,
    pub change: Change,
    pub arrives: u64,
    /// The Node really was gone when this was sent.
    pub node_was_gone: bool,
}

#[derive(Default)]
pub struct Api {
    pub current: State,
    past: Vec<Rc<State>>,
    pub in_flight: Vec<Request>,
    /// Addresses that each host may still use though it lost them with its Node. The design
    /// allows that: deleting a Node is the operator's word that its host is gone.
    pub forfeited: BTreeMap<String, BTreeSet<IpAddr>>,
}

impl Api {
    /// Makes the current state a revision that watches can see.
    pub fn commit(&mut self) {
        self.past.push(Rc::new(self.current.clone()));
    }

    pub fn revision(&self) -> usize {
        self.past.len() - 1
    }

    pub fn at(&self, revision: usize) -> Rc<State> {
        self.past[revision].clone()
    }

    pub fn deliver(&mut self, tick: u64) {
        let due = self.in_flight.extract_if(.., |it| it.arrives <= tick);
        for request in due.collect::<Vec<_>>() {
            if self.apply(request).is_some() {
                self.commit();
            }
        }
    }

    fn apply(&mut self, request: Request) -> Option<()> {
        let Request { node, change, .. } = request;
        let revision = self.past.len();
        let State {
            snapshot, versions, ..
        } = &mut self.current;
        if request.version.is_some() && request.version != versions.get(&node).copied() {
            return None;
        }
        match change {
            Change::Report(report) => snapshot.records.get_mut(&node)?.report = Some(report),
            Change::Grant(Write::Create(_)) if versions.contains_key(&node) => return None,
            Change::Grant(Write::Create(grant)) => {
                let record = Record {
                    uid: revision.to_string(),
                    generation: 1,
                    grant,
                    report: None,
                };
                snapshot.records.insert(node.clone(), record);
            }
            Change::Grant(Write::Update(grant)) => {
                let record = snapshot.records.get_mut(&node)?;
                record.grant = grant;
                record.generation += 1;
            }
            Change::Grant(Write::Delete | Write::DeleteIfNodeIsGone) => {
                let record = snapshot.records.remove(&node)?;
                versions.remove(&node);
                if request.node_was_gone {
                    let forfeited = self.forfeited.entry(node).or_default();
                    forfeited.extend(record.grant.granted);
                }
                return Some(());
            }
        }
        versions.insert(node, revision);
        Some(())
    }
}
