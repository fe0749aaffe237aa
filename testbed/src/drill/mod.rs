//! Drills: break a real cluster, record what happens, and judge the history.
//!
//! `file` reads a drill, `stage` performs it, `observer` records a `history`, and `check`, which
//! is pure, judges that. `schedule` runs many side by side.

mod cast;
mod catalog;
mod check;
mod file;
mod history;
mod names;
mod observer;
mod publish;
mod random;
mod report;
mod runner;
mod schedule;
mod stage;
mod timeline;
mod world;

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use console::Term;

use crate::Timings;
use file::Drill;
use report::Report;
use schedule::Schedule;

/// What `drill` runs when it is given no name.
const TOUR: &str = "tour";

/// Which drills to run.
#[derive(Debug, clap::Args)]
pub struct DrillArgs {
    /// Built-in drills or drill files [default: tour]
    #[arg(value_name = "NAME|FILE")]
    drills: Vec<String>,
    /// Run every built-in drill
    #[arg(long, conflicts_with = "drills")]
    all: bool,
    /// List the built-in drills, or check and list the given ones; run nothing
    #[arg(long)]
    list: bool,
    /// Print a drill's file, to copy and change
    #[arg(long, value_name = "NAME", exclusive = true)]
    show: Option<String>,
    /// How many drills share a control plane at a time
    #[arg(long, short, value_name = "N", default_value = "6")]
    jobs: NonZeroUsize,
    #[command(flatten)]
    manner: Manner,
}

/// How long to soak, and in which faults.
#[derive(Debug, clap::Args)]
pub struct SoakArgs {
    /// About how long to go on
    #[arg(long, default_value = "10m", value_parser = parse_length)]
    duration: Duration,
    /// Repeat the faults of an earlier run [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// The size of the pool
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u8).range(2..=100))]
    nodes: u8,
    /// Use real nodes behind bad links, and judge by what their Service's clients see
    #[arg(long)]
    bad_links: bool,
    /// Print the faults as a drill file; run nothing
    #[arg(long)]
    show: bool,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Debug, clap::Args)]
struct Manner {
    /// Print a JSON report; the timeline goes to standard error
    #[arg(long)]
    json: bool,
    /// Use Kubernetes' own timings, and judge the targets
    #[arg(long)]
    production_timings: bool,
    #[command(flatten)]
    files: publish::Files,
}

impl Manner {
    fn timings(&self) -> Timings {
        if self.production_timings {
            Timings::Production
        } else {
            Timings::Compressed
        }
    }

    fn term(&self) -> Term {
        if self.json {
            Term::stderr()
        } else {
            Term::stdout()
        }
    }
}

fn parse_length(text: &str) -> Result<Duration, String> {
    match file::parse_duration(text)? {
        length if length.is_zero() || length > Duration::from_secs(12 * 3600) => {
            Err("a soak lasts up to 12 hours; write a duration like `10m`".to_owned())
        }
        length => Ok(length),
    }
}

/// Runs, lists or shows drills. It is an error if one fails.
pub async fn run(args: DrillArgs) -> Result<()> {
    if let Some(name) = &args.show {
        return print(String::from_utf8_lossy(&catalog::source(name)?).trim_end());
    }
    let names = match &args.drills[..] {
        [] if args.all || args.list => catalog::names(),
        [] => vec![TOUR],
        given => given.iter().map(String::as_str).collect(),
    };
    let drills = names
        .into_iter()
        .map(catalog::load)
        .collect::<Result<Vec<_>>>()?;
    if args.list {
        return list(&drills, args.manner.json);
    }
    execute(&drills, args.jobs.get(), &args.manner).await
}

/// Runs seeded random faults. It is an error if the promise is broken.
pub async fn soak(args: SoakArgs) -> Result<()> {
    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let write = match args.bad_links {
        true => random::bad_links::drill,
        false => random::outages::drill,
    };
    let text = write(
        seed,
        args.nodes,
        args.duration,
        stage::pace(args.manner.timings()),
    );
    if args.show {
        return print(text.trim_end());
    }
    let drill = Drill::parse(&format!("soak-{seed}"), text.as_bytes())?;
    execute(&[drill], 1, &args.manner)
        .await
        .with_context(|| format!("with --seed {seed}"))
}

async fn execute(drills: &[Drill], jobs: usize, manner: &Manner) -> Result<()> {
    manner.files.check()?;
    let term = manner.term();
    if let [drill] = drills {
        term.write_line(format!("{}: {}", drill.name, drill.summary).trim_end_matches([':', ' ']))?;
    }
    let reports = Schedule {
        drills,
        timings: manner.timings(),
        jobs,
        term: term.clone(),
        starting: Default::default(),
    }
    .run()
    .await?;
    let report = Report::new(reports, manner.production_timings);
    term.write_line(&format!("\n{}", report.summary().join("\n")))?;
    if manner.json {
        print(&serde_json::to_string_pretty(&report)?)?;
    }
    manner.files.write(&report)?;
    let failed: Vec<&str> = report
        .drills
        .iter()
        .filter(|drill| !drill.passed)
        .map(|drill| &*drill.name)
        .collect();
    ensure!(
        report.passed,
        "{} failed; see the logs named above",
        failed.join(", ")
    );
    Ok(())
}

fn list(drills: &[Drill], json: bool) -> Result<()> {
    if json {
        let entries = drills
            .iter()
            .map(|drill| serde_json::json!({"name": drill.name, "summary": drill.summary}));
        return print(&format!(
            "{:#}",
            serde_json::json!({"version": 1, "drills": entries.collect::<Vec<_>>()})
        ));
    }
    let width = drills
        .iter()
        .map(|drill| drill.name.len())
        .max()
        .unwrap_or_default();
    drills
        .iter()
        .try_for_each(|drill| print(&format!("{:width$}  {}", drill.name, drill.summary)))
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> Result<()> {
    match Term::stdout().write_line(text) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
