//! JUnit XML: a suite for each drill, and a case for each verdict.

use std::collections::BTreeMap;

use maud::{Markup, PreEscaped, html};

use crate::drill::report::{DrillReport, Outcome, Report, Verdict};

pub(super) fn render(report: &Report) -> String {
    let verdicts = || report.drills.iter().flat_map(|drill| &drill.verdicts);
    super::printable(html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
        testsuites name="holdfast drills" tests=(verdicts().count()) failures=(count(verdicts(), Outcome::Failed)) errors="0" {
            @for drill in &report.drills { "\n" (suite(drill)) }
        }
        "\n"
    })
}

fn suite(drill: &DrillReport) -> Markup {
    // CI follows a case by its name, and a drill may wait for the same thing twice.
    let mut seen = BTreeMap::new();
    let cases = drill.verdicts.iter().map(|verdict| {
        let name = match *seen
            .entry(&verdict.text)
            .and_modify(|n| *n += 1)
            .or_insert(1)
        {
            1 => verdict.text.clone(),
            n => format!("{} ({n})", verdict.text),
        };
        (name, verdict)
    });
    html! {
        testsuite name=(drill.name) tests=(drill.verdicts.len())
            failures=(count(&drill.verdicts, Outcome::Failed)) errors="0"
            skipped=(count(&drill.verdicts, Outcome::Measured)) time=(format!("{:.3}", drill.seconds)) {
            @for (name, verdict) in cases {
                "\n"
                testcase classname=(drill.name) name=(name) time="0" {
                    @match verdict.outcome {
                        Outcome::Passed => {}
                        Outcome::Failed => failure message=[&verdict.reason] {
                            (verdict)
                            @if let Some(logs) = &drill.logs { "\nlogs: " (logs.display()) }
                        }
                        Outcome::Measured => skipped message={ (verdict) "; judged only with --production-timings" } {}
                    }
                }
            }
            "\n"
            system-out { (drill.story.transcript()) }
        }
    }
}

fn count<'a>(verdicts: impl IntoIterator<Item = &'a Verdict>, outcome: Outcome) -> usize {
    verdicts
        .into_iter()
        .filter(|verdict| verdict.outcome == outcome)
        .count()
}
