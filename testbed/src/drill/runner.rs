//! Runs one drill, from its first node to its last verdict.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::MutexGuard;
use tokio::time::timeout;

use super::check::{self, Finding};
use super::file::{Drill, Step};
use super::names::Names;
use super::observer::Recorder;
use super::publish::Story;
use super::report::{DrillReport, Outcome, Verdict};
use super::stage::Stage;
use super::timeline::{Timeline, Tone};
use crate::{Cluster, Timings};

/// A site that will not start must not keep the others waiting.
const LONGEST_TURN: Duration = Duration::from_secs(30);
/// A heartbeat takes milliseconds on a machine that keeps up.
const SUSPICIOUS_DELAY: Duration = Duration::from_secs(2);

struct Run<'a> {
    drill: &'a Drill,
    recorder: Arc<Recorder>,
    verdicts: Vec<Verdict>,
}

/// Gives up `turn` once its site has started.
pub(super) async fn run(
    drill: &Drill,
    cluster: &Cluster,
    names: Names,
    timeline: Timeline,
    turn: MutexGuard<'_, ()>,
) -> DrillReport {
    let mut run = Run {
        drill,
        recorder: Arc::new(Recorder::new(timeline)),
        verdicts: Vec::new(),
    };
    let nodes = drill.nodes.len();
    run.recorder.say(
        Tone::Step,
        &format!("start {nodes} nodes in {}, and the workload", names.site()),
    );
    match Stage::new(drill, cluster, names.clone(), run.recorder.clone()).await {
        Ok(mut stage) => {
            match set_up(&mut stage, turn).await {
                Ok(()) => run.perform(&mut stage, cluster.timings()).await,
                failed => run.conclude(None, "the nodes and the workload start", finding(failed)),
            }
            if let Err(error) = stage.tear_down().await
                && run.passed()
            {
                run.conclude(None, "the site is removed", finding(Err(error)));
            }
        }
        Err(error) => run.conclude(None, "the observer starts", finding(Err(error))),
    }
    let passed = run.passed();
    let logs = (!passed).then(|| run.keep_evidence(cluster, &names));
    let seconds = run.recorder.now().as_secs_f64();
    DrillReport {
        name: drill.name.clone(),
        passed,
        seconds,
        verdicts: run.verdicts,
        logs,
        story: Story {
            summary: drill.summary.clone(),
            history: run.recorder.history(),
            lines: run.recorder.lines(),
        },
    }
}

async fn set_up(stage: &mut Stage<'_>, turn: MutexGuard<'_, ()>) -> Result<()> {
    let mut work = pin!(stage.set_up());
    let in_time = timeout(LONGEST_TURN, &mut work).await;
    drop(turn);
    match in_time {
        Ok(outcome) => outcome,
        Err(_) => work.await,
    }
}

fn finding(outcome: Result<()>) -> Finding {
    outcome.map_err(|error| format!("{error:#}")).into()
}

impl Run<'_> {
    async fn perform(&mut self, stage: &mut Stage<'_>, timings: Timings) {
        for step in &self.drill.steps {
            if !matches!(step.meaning, Step::Pick { .. } | Step::Check(_)) {
                self.recorder.say(Tone::Step, &step.text);
            }
            let line = Some(step.number);
            let claim = match step.meaning {
                Step::Await(_) | Step::Check(_) => {
                    step.text.split_once(' ').map(|(_, claim)| claim)
                }
                Step::Run { .. } => Some(&*step.text),
                _ => None,
            };
            match (stage.perform(&step.meaning).await, claim) {
                (Ok(reports), Some(claim)) if reports.is_empty() => {
                    self.conclude(line, claim, Finding::default())
                }
                (Ok(reports), _) => {
                    for report in reports {
                        self.record(line, &report, Outcome::Measured, Finding::default());
                    }
                }
                (Err(error), _) => {
                    self.conclude(line, claim.unwrap_or(&step.text), finding(Err(error)))
                }
            }
            if !self.passed() {
                break;
            }
        }

        let caught_up = stage.catch_up().await.map_err(|error| format!("{error:#}"));
        let history = self.recorder.history();
        self.conclude(
            None,
            "the history is complete",
            caught_up.and(check::no_gaps(&history)).into(),
        );
        self.conclude(
            None,
            "every fault took effect",
            check::faults_took_effect(&history).into(),
        );
        if self.drill.holdfast {
            self.conclude(
                None,
                "no hub or controller crashed",
                finding(stage.nothing_crashed().await),
            );
        }
        for expectation in &self.drill.expectations {
            self.conclude(
                Some(expectation.number),
                &expectation.text,
                stage.judge(&expectation.meaning),
            );
        }
        for target in &self.drill.targets {
            let found = stage.judge(&target.meaning);
            if timings == Timings::Production || found.figure.is_none() {
                self.conclude(Some(target.number), &target.text, found);
            } else {
                self.record(
                    Some(target.number),
                    &target.text,
                    Outcome::Measured,
                    Finding {
                        breach: None,
                        ..found
                    },
                );
            }
        }
    }

    fn conclude(&mut self, line: Option<u64>, text: &str, found: Finding) {
        let outcome = if found.breach.is_some() {
            Outcome::Failed
        } else {
            Outcome::Passed
        };
        self.record(line, text, outcome, found);
    }

    fn record(&mut self, line: Option<u64>, text: &str, outcome: Outcome, found: Finding) {
        let seconds = found.figure.map(|figure| figure.as_secs_f64());
        let verdict = Verdict {
            line,
            text: text.to_owned(),
            outcome,
            reason: found.breach,
            seconds,
        };
        let tone = match outcome {
            Outcome::Passed => Tone::Pass,
            Outcome::Failed => Tone::Fail,
            Outcome::Measured => Tone::Measured,
        };
        self.recorder.say(tone, &verdict.to_string());
        self.verdicts.push(verdict);
    }

    fn passed(&self) -> bool {
        self.verdicts
            .iter()
            .all(|verdict| verdict.outcome != Outcome::Failed)
    }

    /// Puts the timeline and the history beside the cluster's logs, which then outlive it.
    fn keep_evidence(&self, cluster: &Cluster, names: &Names) -> PathBuf {
        let delay = check::longest_heartbeat_delay(&self.recorder.history());
        if delay > SUSPICIOUS_DELAY {
            let hint = "unless a step caused that, this machine is overloaded; try --jobs 1";
            self.recorder.say(
                Tone::Measured,
                &format!("a heartbeat was seen {delay:.1?} late; {hint}"),
            );
        }
        let folder = cluster.keep_logs();
        let stem = names.on_cluster(&self.drill.name);
        let header = serde_json::json!({"version": 1, "began": self.recorder.origin});
        let entries = self
            .recorder
            .history()
            .into_iter()
            .filter_map(|entry| serde_json::to_string(&entry).ok());
        let history: String = [header.to_string()]
            .into_iter()
            .chain(entries)
            .map(|line| line + "\n")
            .collect();
        for (suffix, text) in [
            ("timeline.txt", self.recorder.transcript()),
            ("history.jsonl", history),
        ] {
            let path = folder.join(format!("{stem}.{suffix}"));
            if let Err(error) = std::fs::write(&path, text) {
                self.recorder.say(
                    Tone::Fail,
                    &format!("cannot write {}: {error}", path.display()),
                );
            }
        }
        self.recorder.say(
            Tone::Fail,
            &format!(
                "see {}/{stem}.timeline.txt and the logs beside it",
                folder.display()
            ),
        );
        folder
    }
}
