//! The way into the task that owns the pool's state machine.

use holdfast_core::pool::{Answer, Call, Delegation, NodeName, RaftMessage, Refusal};
use holdfast_core::routing::Bulletin;
use tokio::sync::oneshot;

use super::delegate;
use super::peers::Peer;
use crate::mesh::Caller;

/// What the other tasks have for the state machine.
pub enum Input {
    Raft(Caller, RaftMessage, oneshot::Sender<Result<(), Refusal>>),
    Call(Caller, Call, oneshot::Sender<Result<Answer, Refusal>>),
    Reply(NodeName, u64, Result<Answer, Refusal>),
    KnockAnswered(NodeName),
    RenewalEnded(Delegation, Result<(), delegate::Error>),
    Bulletin(
        Caller,
        Bulletin,
        oneshot::Sender<Result<Option<Bulletin>, Refusal>>,
    ),
    BulletinReply(NodeName, Bulletin),
    /// Asks for all members, each but this one with the way to call it.
    Survey(oneshot::Sender<Vec<(NodeName, Option<Peer>)>>),
}
