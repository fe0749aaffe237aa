//! Benchmarks of the hub, the CNI plugin and the controller, beside their peers.
//!
//! Each part sets up what it measures on a real control plane, and adds figures to one `report`.

mod churn;
mod cni;
mod fleet;
mod growth;
mod idle;
mod informers;
mod kubectl;
mod meter;
mod objects;
mod offline;
mod peers;
mod pool;
mod proxy;
mod report;
mod sharing;
mod site;
mod uplink;
mod wire;

use std::io::Write;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::report::Report;
use crate::{CLOUD, Cluster, Options, Timings};

/// How long anything may take to settle before it is measured.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(300);

/// What to measure.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to measure [default: proxy growth idle cni]
    #[arg(value_name = "PART")]
    parts: Vec<Part>,
    /// Measure every part, which takes more than an hour
    #[arg(long, conflicts_with = "parts")]
    all: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// How many turns each peer gets
    #[arg(long, value_name = "N", default_value = "7")]
    rounds: NonZeroU16,
    /// How long to watch [default: 1m for idle, 30m for churn, 10m for uplink]
    #[arg(long, value_name = "DURATION", value_parser = parse_span)]
    span: Option<Duration>,
    /// Use a tenth of the objects, requests and nodes: a trial, which is not judged
    #[arg(long)]
    small: bool,
    /// How many nodes the fleet part registers, in pools of ten
    #[arg(long, value_name = "N", default_value_t = fleet::USUAL_NODES, value_parser = clap::value_parser!(u16).range(100..=2500))]
    nodes: u16,
    /// Measure the proxy part in this testbed, which `up` has started
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Also measure the proxy that serves plain HTTP here, on a host of that testbed
    #[arg(long, value_name = "ADDRESS", requires_all = ["dir", "other_pid"])]
    other: Option<SocketAddr>,
    /// That proxy's process id, as this shell sees it
    #[arg(long, value_name = "PID", requires = "other")]
    other_pid: Option<i32>,
    /// The host that it runs on
    #[arg(long, value_name = "HOST", requires = "other", default_value = CLOUD)]
    other_host: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Part {
    /// CPU, latency and memory beside nginx and kubectl proxy; offline lists; the start
    Proxy,
    /// The usual node, and one ten times its size
    Growth,
    /// CPU and disk writes of a pool of three at rest
    Idle,
    /// CNI ADD beside host-local
    Cni,
    /// Memory while objects come and go
    Churn,
    /// Uplink bytes beside a node without a hub; needs root. It brings `sharing` with it
    Uplink,
    /// Uplink bytes and delay of pools that share their watches; needs root
    Sharing,
    /// Delegation and LAN traffic in a pool of 100
    Pool,
    /// The controller with `--nodes` nodes of ten pods each, which all go dark
    Fleet,
    /// `kubectl get pods -A` at a dark site of 10 nodes with 110 pods each
    Kubectl,
}

/// What a part is given.
struct Bench<'a> {
    args: &'a Args,
    cluster: Cluster,
    report: &'a mut Report,
}

/// Runs `holdfast-testbed bench`. A missed target is a result, not a failure.
pub async fn run(args: Args) -> Result<()> {
    let parts = match &args.parts[..] {
        [] if args.all => Part::value_variants(),
        [] => &[Part::Proxy, Part::Growth, Part::Idle, Part::Cni],
        named => named,
    };
    let is_implied = parts.contains(&Part::Uplink) && !parts.contains(&Part::Sharing);
    let parts = &Vec::from_iter(
        parts
            .iter()
            .copied()
            .chain(is_implied.then_some(Part::Sharing)),
    );
    if parts.contains(&Part::Proxy) {
        peers::check(&args)?;
    }
    if parts.contains(&Part::Sharing) {
        crate::cluster::check_machine()?;
    }
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build; `make bench` measures release builds.");
    }
    // Each watch over HTTP/1.1 is a connection.
    let files = nix::sys::resource::Resource::RLIMIT_NOFILE;
    let (_, most) = nix::sys::resource::getrlimit(files)?;
    nix::sys::resource::setrlimit(files, most, most)?;

    let mut report = Report::new(meter::machine()?, !args.small && !cfg!(debug_assertions));
    let mut outcome = Ok(());
    for &part in parts {
        let name = format!("{part:?}").to_lowercase();
        eprintln!("Measuring {name}");
        outcome = (measure(part, &args, &mut report).await)
            .with_context(|| format!("cannot measure {name}"));
        if outcome.is_err() {
            break;
        }
    }
    // What was measured before a failure is still worth having.
    if !report.is_empty() {
        let text = match args.json {
            true => format!("{:#}\n", report.to_json()),
            false => report.to_table(),
        };
        std::io::stdout().write_all(text.as_bytes())?;
    }
    outcome
}

async fn measure(part: Part, args: &Args, report: &mut Report) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut options = Options {
        timings: Timings::Production,
        controllers: 1,
        ..Options::default()
    };
    if part == Part::Fleet {
        options.api_server_flags = fleet::audit_flags(scratch.path())?;
    }
    // The other parts leave too much behind, or need flags of their own.
    let given = args.dir.as_ref().filter(|_| part == Part::Proxy);
    let cluster = match given {
        Some(dir) => Cluster::attach(dir)?,
        None => Cluster::start(options).await?,
    };
    let mut bench = Bench {
        args,
        cluster: cluster.clone(),
        report,
    };
    let outcome = match part {
        Part::Proxy => proxy::measure(&mut bench).await,
        Part::Growth => growth::measure(&mut bench).await,
        Part::Idle => idle::measure(&mut bench).await,
        Part::Cni => cni::measure(&mut bench).await,
        Part::Churn => churn::measure(&mut bench).await,
        Part::Uplink => uplink::measure(&mut bench).await,
        Part::Sharing => sharing::measure(&mut bench).await,
        Part::Kubectl => kubectl::measure(&mut bench).await,
        Part::Pool => pool::measure(&mut bench).await,
        Part::Fleet => fleet::measure(&mut bench, scratch.path()).await,
    };
    match (given, outcome) {
        (Some(_), outcome) => outcome.and(site::remove(&cluster).await),
        (None, Ok(())) => cluster.stop().await,
        (None, Err(error)) => Err(cluster.abandon(error).await),
    }
}

impl Bench<'_> {
    /// How many of something to use, where the full benchmark uses `full`.
    fn count(&self, full: usize) -> usize {
        if self.args.small { full / 10 } else { full }
    }

    fn rounds(&self) -> usize {
        self.args.rounds.get().into()
    }

    fn span(&self, default_minutes: u64) -> Duration {
        (self.args.span).unwrap_or(Duration::from_mins(default_minutes))
    }
}

fn parse_span(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(7 * 24);
    let span = humantime::parse_duration(text).ok();
    span.filter(|span| allowed.contains(span))
        .ok_or_else(|| "write a time from 1s to 7d, like 90s or 30m".to_owned())
}
