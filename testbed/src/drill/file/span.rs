//! Lengths of time that keep their meaning at any timings.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);

/// The timings of the cluster that a drill runs on.
#[derive(Clone, Copy, Debug)]
pub(in crate::drill) struct Pace {
    pub heartbeat: Duration,
    pub grace: Duration,
    /// How long stock Kubernetes takes from a node's last heartbeat to evicting its pods.
    pub eviction: Duration,
}

/// A length of time, as a drill file gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::drill) enum Span {
    Fixed(Duration),
    Heartbeats(u16),
    Graces(u16),
    Evictions(u16),
}

impl Span {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let counted = text
            .split_once(char::is_whitespace)
            .and_then(|(count, unit)| {
                let count = count.parse().ok()?;
                match unit.trim().to_lowercase().trim_end_matches('s') {
                    "heartbeat" => Some(Self::Heartbeats(count)),
                    "grace" => Some(Self::Graces(count)),
                    "eviction" => Some(Self::Evictions(count)),
                    _ => None,
                }
            });
        counted
            .map_or_else(|| fixed(text).map(Self::Fixed), Ok)
            .map_err(|mistake| {
                format!("{mistake}, or count in `heartbeats`, `graces` or `evictions`")
            })
    }

    pub fn at(self, pace: Pace) -> Duration {
        match self {
            Self::Fixed(duration) => duration,
            Self::Heartbeats(count) => pace.heartbeat * count.into(),
            Self::Graces(count) => pace.grace * count.into(),
            Self::Evictions(count) => pace.eviction * count.into(),
        }
    }
}

pub(in crate::drill) fn fixed(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text)
        .ok()
        .filter(|duration| *duration <= LONGEST);
    duration.ok_or_else(|| {
        format!("`{text}` is not a duration of at most 30 days; write one like `30s` or `2m`")
    })
}

pub(super) fn age(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).ok();
    let duration = duration.filter(|it| *it <= Duration::from_hours(5 * 365 * 24));
    duration
        .ok_or_else(|| format!("`{text}` is not an age of at most 5 years; write one like `30d`"))
}
