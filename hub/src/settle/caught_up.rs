//! Says when the cloud's endpoint lists can be trusted again.
//!
//! Once an outage is over, watches still have to replay it. A list from before a node's death, served
//! for a millisecond, costs a second of calls: kube-proxy writes its rules no more often.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::cloud::Cloud;
use crate::supervisor;
use crate::uplink::Uplink;

/// A watch waits for up to 10 s before it resumes.
const REPLAY: Duration = Duration::from_secs(15);
/// Before that, one that the pool shares waits for up to 20 s for the leader.
const SHARED_REPLAY: Duration = Duration::from_secs(35);
/// A hub that starts with its link up has been without it for less than this.
const NO_OUTAGE: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Replay {
    down_since: Option<Instant>,
    back_since: Option<Instant>,
}

impl Replay {
    /// Whether the endpoint lists are current, if a replay `takes` so long.
    fn is_over(&mut self, now: Instant, settled: Uplink, takes: Duration) -> bool {
        if settled != Uplink::Up {
            self.down_since.get_or_insert(now);
            self.back_since = None;
            return false;
        }
        let back = *self.back_since.get_or_insert(now);
        self.down_since
            .take_if(|down| back - *down < NO_OUTAGE || now - back >= takes);
        self.down_since.is_none()
    }
}

/// Follows `settled`, but stays down while the watches replay an outage.
pub(crate) fn caught_up(
    mut settled: watch::Receiver<Uplink>,
    cloud: Cloud,
) -> watch::Receiver<Uplink> {
    let (sink, caught_up) = watch::channel(*settled.borrow());
    supervisor::essential("catching up", async move {
        let mut replay = Replay::default();
        loop {
            let shares =
                (cloud.pool.borrow().object.as_ref()).and_then(|it| it.spec.shared_watches);
            let takes = if shares == Some(true) {
                SHARED_REPLAY
            } else {
                REPLAY
            };
            let uplink = *settled.borrow_and_update();
            let next = match replay.is_over(Instant::now(), uplink, takes) {
                true => Uplink::Up,
                false if uplink == Uplink::Up => Uplink::Down,
                false => uplink,
            };
            sink.send_if_modified(|shown| std::mem::replace(shown, next) != next);
            tokio::select! {
                Ok(()) = settled.changed() => {}
                () = sleep(Duration::from_secs(1)), if next != uplink => {}
                else => return,
            }
        }
    });
    caught_up
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_waits_for_the_replay_of_an_outage_and_not_at_a_start() {
        let (mut replay, start) = (Replay::default(), Instant::now());
        for (second, uplink, expected) in [
            (0, Uplink::Down, false),
            (1, Uplink::Up, true),
            (10, Uplink::Down, false),
            (70, Uplink::Up, false),
            (84, Uplink::Up, false),
            (84, Uplink::Down, false),
            (86, Uplink::Up, false),
            (100, Uplink::Up, false),
            (101, Uplink::Up, true),
        ] {
            let now = start + Duration::from_secs(second);
            assert_eq!(replay.is_over(now, uplink, REPLAY), expected, "{second}");
        }
    }
}
