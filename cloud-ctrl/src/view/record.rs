//! The records on nodes and pods, as they are stored.

use holdfast_core::policy::{Hold, Lifted, Loss, Record, Recorded};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::clock::{moment_of, time_of};

const VERSION: u32 = 1;

const STATES: [(Recorded, &str); 9] = [
    (Recorded::Held(Hold::Delegated), "held/delegated"),
    (
        Recorded::Held(Hold::PoolDisconnected),
        "held/pool-disconnected",
    ),
    (Recorded::Held(Hold::Autonomous), "held/autonomous"),
    (Recorded::Held(Hold::AutonomousDead), "held/autonomous-dead"),
    (Recorded::Lost(Loss::Dead), "lost/dead"),
    (
        Recorded::Lost(Loss::PoolAutonomyOff),
        "lost/pool-autonomy-off",
    ),
    (Recorded::Lost(Loss::HoldExpired), "lost/hold-expired"),
    (Recorded::Lost(Loss::OutOfService), "lost/out-of-service"),
    (Recorded::Returning, "returning"),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnNode {
    version: u32,
    state: String,
    since: Timestamp,
    added_exclusion: bool,
}

#[derive(Serialize, Deserialize)]
struct OnPod {
    version: u32,
    lifted: Vec<Lifted>,
}

/// A record that cannot be read concludes nothing, and is replaced or removed like any other.
pub fn decode_node(text: &str) -> Record {
    let read = serde_json::from_str(text).ok().and_then(|stored: OnNode| {
        let (state, _) = STATES.iter().find(|(_, name)| *name == stored.state)?;
        (stored.version == VERSION).then_some(Record {
            state: *state,
            since: moment_of(stored.since),
            excluded: stored.added_exclusion,
        })
    });
    read.unwrap_or_else(|| Record {
        state: Recorded::Returning,
        since: moment_of(Timestamp::now()),
        excluded: false,
    })
}

pub fn encode_node(record: Record) -> String {
    let state = STATES.iter().find(|(state, _)| *state == record.state);
    let stored = json!({
        "version": VERSION,
        "state": state.map(|(_, name)| name),
        "since": time_of(record.since),
        "addedExclusion": record.excluded,
    });
    stored.to_string()
}

pub fn decode_pod(text: &str) -> Vec<Lifted> {
    let stored = serde_json::from_str::<OnPod>(text).ok();
    let known = stored.filter(|stored| stored.version == VERSION);
    known.map(|stored| stored.lifted).unwrap_or_default()
}

pub fn encode_pod(lifted: &[Lifted]) -> String {
    json!({"version": VERSION, "lifted": lifted}).to_string()
}

#[cfg(test)]
mod tests {
    use holdfast_core::policy::Covers;

    use super::*;

    #[test]
    fn version_one_stays_readable() {
        let text = r#"{"version":1,"state":"lost/dead","since":"2026-01-02T03:04:05.678Z","addedExclusion":true}"#;
        let record = decode_node(text);
        assert_eq!(record.state, Recorded::Lost(Loss::Dead));
        assert_eq!(
            time_of(record.since).to_string(),
            "2026-01-02T03:04:05.678Z"
        );
        assert!(record.excluded);
        for (state, _) in STATES {
            let record = Record { state, ..record };
            assert_eq!(decode_node(&encode_node(record)), record);
        }
        let lifted =
            decode_pod(r#"{"version":1,"lifted":[{"covers":"notReady","nth":0,"seconds":300}]}"#);
        assert_eq!(
            (lifted[0].covers, lifted[0].seconds),
            (Covers::NotReady, 300)
        );
        assert_eq!(decode_pod(&encode_pod(&lifted)), lifted);
    }

    #[test]
    fn an_unreadable_record_concludes_nothing() {
        let newer = r#"{"version":2,"state":"lost/dead","since":"2026-01-02T03:04:05Z","addedExclusion":true}"#;
        for text in ["", "{", newer] {
            let record = decode_node(text);
            assert_eq!(
                (record.state, record.excluded),
                (Recorded::Returning, false)
            );
        }
    }
}
