//! What a Service's clients saw.

use std::time::Duration;

use crate::drill::history::{Entry, Event};

/// The longest time without an answer between the drill's start and the history's end, and when
/// it began. Time in which no call was made counts too: it shows nothing.
pub(super) fn longest_gap(
    service: &str,
    node: &str,
    history: &[Entry],
) -> Result<(Duration, Duration), String> {
    let is_start = |entry: &Entry| matches!(entry.event, Event::Started { .. });
    let steps = &history[history.iter().position(is_start).unwrap_or(history.len())..];
    let calls = Vec::from_iter(steps.iter().filter_map(|entry| match &entry.event {
        Event::Called(call, answered) if call.service == service && call.node == node => {
            Some((entry.at, *answered))
        }
        _ => None,
    }));
    if calls.is_empty() {
        return Err(format!("it made no call to {service}"));
    }
    if calls.iter().all(|(_, answered)| !answered) {
        return Err(format!("{service} answered none of {} calls", calls.len()));
    }
    let answers = calls.iter().filter(|(_, answered)| *answered);
    let [start, end] = [steps.first(), steps.last()].map(|entry| entry.map(|entry| entry.at));
    let times = Vec::from_iter(
        start
            .into_iter()
            .chain(answers.map(|(at, _)| *at))
            .chain(end),
    );
    let gaps = times.iter().zip(times.iter().skip(1));
    let gaps = gaps.map(|(from, to)| (to.saturating_sub(*from), *from));
    Ok(gaps.max().unwrap_or_default())
}
