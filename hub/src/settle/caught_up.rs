//! Says when the cloud's endpoint lists can be trusted again.
//!
//! Once an outage is over, watches still have to replay it. A list from before a node's death, served
//! for a millisecond, costs a second of calls: kube-proxy writes its rules no more often.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::cloud::Cloud;
use crate::supervisor;
use crate::uplink::Uplink;

/// A watch waits for up to 10 s before it resumes.
const REPLAY: Duration = Duration::from_secs(15);
/// Before that, one that the pool shares waits for up to 20 s for the leader.
const SHARED_REPLAY: Duration = Duration::from_secs(35);
/// A hub that starts with its link up has been without it for less than this.
const NO_OUTAGE: Duration = Duration::from_secs(3);

/// Follows `settled`, but stays down while the watches replay an outage.
pub(crate) fn caught_up(settled: watch::Receiver<Uplink>, cloud: Cloud) -> watch::Receiver<Uplink> {
    let (sink, caught_up) = watch::channel(*settled.borrow());
    let replay = move || match cloud
        .pool
        .borrow()
        .object
        .as_ref()
        .and_then(|it| it.spec.shared_watches)
    {
        Some(true) => SHARED_REPLAY,
        _ => REPLAY,
    };
    supervisor::essential("catching up", follow(settled, sink, replay));
    caught_up
}

async fn follow(
    mut settled: watch::Receiver<Uplink>,
    sink: watch::Sender<Uplink>,
    replay: impl Fn() -> Duration,
) -> Option<()> {
    sink.send_replace(*settled.borrow());
    loop {
        let down = *settled.wait_for(|it| *it != Uplink::Up).await.ok()?;
        sink.send_replace(down);
        let began = Instant::now();
        loop {
            settled.wait_for(|it| *it == Uplink::Up).await.ok()?;
            let relapse = settled.wait_for(|it| *it != Uplink::Up);
            if began.elapsed() < NO_OUTAGE || timeout(replay(), relapse).await.is_err() {
                break;
            }
        }
        sink.send_replace(Uplink::Up);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_waits_for_the_replay_of_an_outage_and_not_at_a_start() {
        let settled = watch::Sender::new(Uplink::Down);
        let (sink, caught_up) = watch::channel(Uplink::Down);
        tokio::spawn(follow(settled.subscribe(), sink, || REPLAY));
        for (uplink, seconds, expected) in [
            (Uplink::Down, 1, Uplink::Down),
            (Uplink::Up, 1, Uplink::Up),
            (Uplink::Down, 60, Uplink::Down),
            (Uplink::Up, 14, Uplink::Down),
            (Uplink::Down, 2, Uplink::Down),
            (Uplink::Up, 14, Uplink::Down),
            (Uplink::Up, 2, Uplink::Up),
        ] {
            settled.send_replace(uplink);
            sleep(Duration::from_secs(seconds)).await;
            assert_eq!(*caught_up.borrow(), expected);
        }
    }
}
