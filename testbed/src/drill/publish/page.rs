//! The report as one page, which runs no script and loads nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::lanes::{LEASE_TRACK, Lane, Lanes, Shade, Stretch, TRACKS};
use crate::Timings;
use crate::drill::history::Call;
use crate::drill::report::{DrillReport, Outcome, Report, Verdict};
use crate::drill::timeline::{Said, Tone};

const STYLE: &str = include_str!("page.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const LEGEND: [(Shade, &str); 5] = [
    (Shade::Well, "as usual"),
    (Shade::Fault, "fault made by the drill"),
    (Shade::Held, "held by Holdfast"),
    (Shade::Gone, "lost or gone"),
    (Shade::Leads, "leads the pool"),
];
/// The marks of steps that are nearer than this share of the axis would cover each other.
const MARK_WIDTH: f64 = 0.022;

pub(super) fn render(report: &Report) -> String {
    let mut drills: Vec<_> = report.drills.iter().enumerate().collect();
    drills.sort_by_key(|(_, drill)| drill.passed);
    let failed = drills.iter().filter(|(_, drill)| !drill.passed).count();
    let headline = match (failed, drills.len()) {
        (0, 1) => "The drill passed".to_owned(),
        (_, 1) => "The drill failed".to_owned(),
        (0, all) => format!("All {all} drills passed"),
        (_, all) => format!("{failed} of {all} drills failed"),
    };
    let (timings, pace) = match report.production_timings {
        true => (Timings::Production, "production"),
        false => (Timings::Compressed, "compressed"),
    };
    super::printable(html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Holdfast: " (headline) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 .failed[failed > 0] { (headline) }
                    p { "Holdfast " (env!("CARGO_PKG_VERSION")) ", " (pace) " timings" }
                }
                @if drills.len() > 1 {
                    nav {
                        @for (index, drill) in &drills {
                            a href={ "#drill-" (index) } .failed[!drill.passed] {
                                (if drill.passed { "✓ " } else { "✗ " }) (drill.name)
                            }
                        }
                    }
                }
                @for (index, drill) in &drills {
                    section id={ "drill-" (index) } { (section(drill, timings)) }
                }
            }
        }
    })
}

fn section(drill: &DrillReport, timings: Timings) -> Markup {
    let story = &drill.story;
    // The last verdict comes before the site is taken down.
    let end = story
        .lines
        .last()
        .map_or(drill.seconds, |line| line.at.as_secs_f64());
    let lanes = Lanes::of(&story.history, end, timings.lease_duration().as_secs_f64());
    let steps: Vec<_> = story
        .lines
        .iter()
        .filter(|line| line.tone == Tone::Step && is_deed(&line.text))
        .filter(|line| {
            lanes
                .as_ref()
                .is_some_and(|lanes| line.at.as_secs_f64() >= lanes.start)
        })
        .collect();
    let failures = drill
        .verdicts
        .iter()
        .filter(|verdict| verdict.outcome == Outcome::Failed);
    html! {
        h2 {
            span .badge .failed[!drill.passed] { (if drill.passed { "PASS" } else { "FAIL" }) }
            " " (drill.name) " " small { (story.summary) }
        }
        @if !drill.passed {
            div .failures {
                @for failure in failures { p { (failure) } }
                @if let Some(logs) = &drill.logs { p .aside { "Logs: " code { (logs.display()) } } }
            }
        }
        div .columns {
            @match &lanes {
                Some(lanes) => (chart(lanes, &steps, Axis { start: lanes.start, end })),
                None => p .aside { "The drill did not reach its first step." },
            }
            aside {
                h3 { "Steps" }
                @for pick in story.lines.iter().filter(|line| line.tone == Tone::Step && is_pick(&line.text)) {
                    p .aside { (pick.text) }
                }
                ol {
                    @for (index, step) in steps.iter().enumerate() {
                        li { b .number { (index + 1) } span { (step.text) } }
                    }
                }
                h3 { "Expectations" }
                ul { @for verdict in &drill.verdicts { (expectation(verdict)) } }
            }
        }
        details { summary { "Timeline" } pre { (story.transcript()) } }
    }
}

/// A `pick` is told as `NAME = NODES`.
fn is_pick(step: &str) -> bool {
    step.split(' ').nth(1) == Some("=")
}

/// Waiting needs no mark.
fn is_deed(step: &str) -> bool {
    !matches!(step.split(' ').next(), Some("wait" | "await")) && !is_pick(step)
}

fn expectation(verdict: &Verdict) -> Markup {
    let (class, sign) = match verdict.outcome {
        Outcome::Passed => ("passed", "✓"),
        Outcome::Failed => ("failed", "✗"),
        Outcome::Measured => ("measured", "≈"),
    };
    html! {
        li class=(class) {
            b title=(class) { (sign) }
            span {
                (verdict.text)
                @if let Some(seconds) = verdict.seconds { ": " strong { (format!("{seconds:.1}\u{a0}s")) } }
                @if verdict.outcome == Outcome::Measured { " (not judged at these timings)" }
            }
        }
    }
}

/// Seconds since the drill began, as in its timeline and its failures.
#[derive(Clone, Copy)]
struct Axis {
    start: f64,
    end: f64,
}

impl Axis {
    fn share(self, at: f64) -> f64 {
        ((at - self.start) / (self.end - self.start).max(0.001)).clamp(0.0, 1.0)
    }

    fn place(self, at: f64) -> String {
        format!("left:{:.2}%", 100.0 * self.share(at))
    }

    fn ticks(self) -> impl Iterator<Item = f64> {
        let steps = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600].map(f64::from);
        let fits = |step: &f64| (self.end - self.start) / step <= 12.0;
        let step = steps.into_iter().find(fits).unwrap_or(7200.0);
        let first = (self.start / step).ceil() * step;
        (0..)
            .map(move |n| first + f64::from(n) * step)
            .take_while(move |at| *at <= self.end)
    }
}

fn chart(lanes: &Lanes, steps: &[&Said], axis: Axis) -> Markup {
    let mut free_from = 0.0_f64;
    let marks = steps.iter().enumerate().map(|(index, step)| {
        let share = axis.share(step.at.as_secs_f64()).max(free_from).min(1.0);
        free_from = share + MARK_WIDTH;
        (index + 1, step, format!("left:{:.2}%", 100.0 * share))
    });
    html! {
        figure {
            div .plot .marks {
                @for (number, step, place) in marks {
                    b .number style=(place) title=(step.text) { (number) }
                }
            }
            div .lanes {
                @for (call, track) in &lanes.calls { (service_lane(call, track, axis)) }
                @for (node, tracks) in &lanes.nodes { (lane(node, tracks, axis)) }
                div .plot .rules {
                    @for step in steps { i style=(axis.place(step.at.as_secs_f64())) {} }
                }
            }
            div .plot .ticks { @for at in axis.ticks() { span style=(axis.place(at)) { (at) "\u{a0}s" } } }
            figcaption {
                @for (shade, meaning) in LEGEND { span { i class=(class(shade)) {} (meaning) } }
                span { i .renewal {} "lease renewed" }
            }
        }
    }
}

fn lane(node: &str, lane: &Lane, axis: Axis) -> Markup {
    html! {
        div .lane {
            h4 { (node) small { (lane.pool.as_deref().unwrap_or("no pool")) } }
            @for (index, (name, track)) in TRACKS.iter().zip(&lane.tracks).enumerate() {
                span .name { (name) }
                div .track {
                    (stretches(track, axis))
                    @if index == LEASE_TRACK {
                        @for at in &lane.renewals { i .renewal style=(axis.place(*at)) {} }
                    }
                }
            }
        }
    }
}

fn service_lane(call: &Call, track: &[Stretch], axis: Axis) -> Markup {
    html! {
        div .lane .service {
            h4 { (call.service) small { "Service" } }
            span .name { "from " (call.node) }
            div .track { (stretches(track, axis)) }
        }
    }
}

fn stretches(track: &[Stretch], axis: Axis) -> Markup {
    html! {
        @let ends = track.iter().skip(1).map(|next| next.from).chain([axis.end]);
        @for (stretch, to) in track.iter().zip(ends).filter(|(stretch, _)| !stretch.text.is_empty()) {
            @let width = 100.0 * (axis.share(to) - axis.share(stretch.from));
            span class=(class(stretch.shade))
                style=(format!("{};width:{width:.2}%", axis.place(stretch.from)))
                title=(format!("{}, {:.1} s to {to:.1} s", stretch.text, stretch.from)) { span { (stretch.text) } }
        }
    }
}

fn class(shade: Shade) -> &'static str {
    match shade {
        Shade::Well => "well",
        Shade::Fault => "fault",
        Shade::Held => "held",
        Shade::Gone => "gone",
        Shade::Leads => "leads",
        Shade::Blank => "blank",
    }
}
