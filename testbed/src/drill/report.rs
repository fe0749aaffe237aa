//! The outcome of a run, as `--json` prints it.

use std::path::PathBuf;

use serde::Serialize;

use super::publish::Story;

const VERSION: u32 = 1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    version: u32,
    pub passed: bool,
    pub production_timings: bool,
    pub drills: Vec<DrillReport>,
}

#[derive(Serialize)]
pub(super) struct DrillReport {
    pub name: String,
    pub passed: bool,
    pub seconds: f64,
    pub verdicts: Vec<Verdict>,
    /// Where a failed drill's history, timeline and logs are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<PathBuf>,
    #[serde(skip)]
    pub story: Story,
}

#[derive(Serialize)]
pub(super) struct Verdict {
    /// The line of the drill file; absent for what every drill must meet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    pub text: String,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Outcome {
    Passed,
    Failed,
    /// What a command reported, or a target at timings that it is not set for.
    Measured,
}

impl Report {
    pub fn new(drills: Vec<DrillReport>, production_timings: bool) -> Self {
        Self {
            version: VERSION,
            passed: drills.iter().all(|drill| drill.passed),
            production_timings,
            drills,
        }
    }

    /// A line for each drill and for each failure, and the totals.
    pub fn summary(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for drill in &self.drills {
            let word = if drill.passed { "PASS" } else { "FAIL" };
            lines.push(format!("{word} {} ({:.0}s)", drill.name, drill.seconds));
            let failures = drill
                .verdicts
                .iter()
                .filter(|verdict| verdict.outcome == Outcome::Failed);
            lines.extend(failures.map(|verdict| format!("     {verdict}")));
            lines.extend(
                drill
                    .logs
                    .iter()
                    .map(|logs| format!("     logs: {}", logs.display())),
            );
        }
        let passed = self.drills.iter().filter(|drill| drill.passed).count();
        lines.push(format!(
            "drills: {passed} passed, {} failed",
            self.drills.len() - passed
        ));
        lines
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        if let (Some(line), Outcome::Failed) = (self.line, self.outcome) {
            write!(out, "line {line}: ")?;
        }
        match (&self.reason, self.seconds) {
            (Some(reason), _) => write!(out, "{}: {reason}", self.text),
            (None, Some(seconds)) => write!(out, "{}: {seconds:.1}s", self.text),
            (None, None) => write!(out, "{}", self.text),
        }
    }
}
