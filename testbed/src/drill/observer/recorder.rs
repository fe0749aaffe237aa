//! Keeps a drill's history and the world that follows from it, and tells the timeline.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::drill::history::{Entry, Event};
use crate::drill::timeline::{Said, Timeline, Tone, narrate};
use crate::drill::world::World;

const POLL: Duration = Duration::from_millis(100);

pub(in crate::drill) struct Recorder {
    began: Instant,
    /// When it began, by the clock that leases are written with.
    pub origin: Timestamp,
    timeline: Timeline,
    record: Mutex<(Vec<Entry>, World)>,
}

impl Recorder {
    pub fn new(timeline: Timeline) -> Self {
        Self {
            began: Instant::now(),
            origin: Timestamp::now(),
            timeline,
            record: Mutex::default(),
        }
    }

    pub fn now(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn record(&self, event: Event) {
        let (history, world) = &mut *self.record.lock();
        let story = narrate(&event, world);
        if world.apply(&event) {
            history.push(Entry {
                at: self.now(),
                event,
            });
        }
        for line in story {
            self.say(Tone::Observed, &line);
        }
    }

    pub fn say(&self, tone: Tone, text: &str) {
        self.timeline.say(self.now(), tone, text);
    }

    pub fn transcript(&self) -> String {
        self.timeline.transcript()
    }

    pub fn lines(&self) -> Vec<Said> {
        self.timeline.lines()
    }

    pub fn history(&self) -> Vec<Entry> {
        self.record.lock().0.clone()
    }

    pub fn look<T>(&self, at: impl FnOnce(&World) -> T) -> T {
        at(&self.record.lock().1)
    }

    /// Waits until `test` passes; the error is its last objection.
    pub async fn until<T>(
        &self,
        time_limit: Duration,
        test: impl Fn(&World) -> Result<T, String>,
    ) -> anyhow::Result<T> {
        let deadline = Instant::now() + time_limit;
        loop {
            match self.look(&test) {
                Ok(value) => return Ok(value),
                Err(obstacle) if Instant::now() >= deadline => {
                    anyhow::bail!("after {time_limit:.0?}, {obstacle}")
                }
                Err(_) => tokio::time::sleep(POLL).await,
            }
        }
    }
}
