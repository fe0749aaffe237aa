//! Who belongs to a pool.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const MAX_MEMBERS: usize = 1000;
const MAX_VOTERS: usize = 5;

/// The name of a Node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NodeName(Arc<str>);

impl NodeName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for NodeName {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// One node of a pool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Its name.
    pub name: NodeName,
    /// Where its hub may be reached.
    pub addresses: Vec<IpAddr>,
    /// Whether it votes; the others are Raft learners.
    pub voter: bool,
}

/// A pool's membership as the cloud published it. Each epoch has a Raft group of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    pool: String,
    epoch: u64,
    members: Vec<Member>,
}

/// Why a list of members is no roster.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RosterError {
    /// A name stands twice.
    #[error("it lists {0} twice")]
    Duplicate(NodeName),
    /// Too many members.
    #[error("it has {0} members, and at most {MAX_MEMBERS} are supported")]
    Members(usize),
    /// No voter, or too many.
    #[error("it has {0} voters, and needs 1 to {MAX_VOTERS}")]
    Voters(usize),
}

impl Roster {
    /// Checks the members and puts them in the order that all hubs number them in.
    pub fn new(pool: String, epoch: u64, mut members: Vec<Member>) -> Result<Self, RosterError> {
        if members.len() > MAX_MEMBERS {
            return Err(RosterError::Members(members.len()));
        }
        members.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some([twin, _]) = members.array_windows().find(|[a, b]| a.name == b.name) {
            return Err(RosterError::Duplicate(twin.name.clone()));
        }
        let voters = members.iter().filter(|member| member.voter).count();
        if !(1..=MAX_VOTERS).contains(&voters) {
            return Err(RosterError::Voters(voters));
        }
        Ok(Self {
            pool,
            epoch,
            members,
        })
    }

    /// The `NodePool`'s name.
    pub fn pool(&self) -> &str {
        &self.pool
    }

    /// Grows with each change of the members.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The members, by name.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The member of that name.
    pub fn member(&self, name: &NodeName) -> Option<&Member> {
        self.members.get(self.index_of(name)?)
    }

    /// A member's place in [`Self::members`].
    pub(super) fn index_of(&self, name: &NodeName) -> Option<usize> {
        self.members
            .binary_search_by(|member| member.name.cmp(name))
            .ok()
    }
}
