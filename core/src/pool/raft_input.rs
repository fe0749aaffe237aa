//! Checks a Raft message before raft-rs sees it, which panics on one that breaks its assumptions.

use protobuf::Message as _;
use raft::eraftpb::{EntryType, Message, MessageType};

/// Far above any real term or index, and far enough below overflow.
const MAX_COUNTER: u64 = 1 << 48;

/// The sender of a message, as its certificate and the roster have it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sender {
    pub id: u64,
    pub voter: bool,
}

/// The message in `payload`, if it is one that `sender` may send to the hub `own_id`.
pub(super) fn parse(payload: &[u8], sender: Sender, own_id: u64) -> Option<Message> {
    let message = Message::parse_from_bytes(payload).ok()?;
    let addressed = message.from == sender.id && message.to == own_id && sender.id != own_id;
    let counters = [message.term, message.index, message.reject_hint];
    let in_range = message.term > 0 && counters.iter().all(|counter| *counter < MAX_COUNTER);
    let allowed = match message.msg_type {
        MessageType::MsgAppendResponse | MessageType::MsgHeartbeatResponse => {
            message.request_snapshot == 0
        }
        MessageType::MsgAppend => sender.voter && entries_follow_on(&message),
        MessageType::MsgHeartbeat
        | MessageType::MsgRequestPreVote
        | MessageType::MsgRequestPreVoteResponse
        | MessageType::MsgRequestVote
        | MessageType::MsgRequestVoteResponse
        | MessageType::MsgTimeoutNow => sender.voter,
        _ => false,
    };
    (addressed && in_range && allowed).then_some(message)
}

fn entries_follow_on(message: &Message) -> bool {
    // raft-rs gives the term 0 to every index past the log's end, and would append there.
    let anchored = (message.index == 0) == (message.log_term == 0);
    anchored
        && (1..).zip(&message.entries).all(|(offset, entry)| {
            message.index.checked_add(offset) == Some(entry.index)
                && (1..=message.term).contains(&entry.term)
                && entry.entry_type == EntryType::EntryNormal
        })
}
