//! The `holdfast-testbed` command.

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use holdfast_testbed::{Cluster, bench, cli, drill, light_kubelet};
use tokio::signal::unix::{SignalKind, signal};

/// Real Kubernetes clusters in network namespaces, and partition drills on them
#[derive(Parser)]
#[command(name = "holdfast-testbed", version)]
enum Command {
    /// Break a cluster as drills say, and judge what happens
    Drill(drill::DrillArgs),
    /// Run seeded random faults under the drills' checks
    Soak(drill::SoakArgs),
    /// Measure Holdfast beside a direct connection, nginx and kubectl proxy
    Bench(bench::Args),
    /// Start a cluster, wait until it is Ready, and leave it running
    Up(cli::UpArgs),
    /// Make the uplinks of nodes drop every packet
    Cut(cli::NodeArgs),
    /// Restore the uplinks of nodes
    Heal(cli::NodeArgs),
    /// Power nodes off
    Kill(cli::NodeArgs),
    /// Power nodes off, if they are on, and on again
    Reboot(cli::NodeArgs),
    /// Run a command on a host, with kubectl on PATH
    Exec(cli::ExecArgs),
    /// Remove all that `up` made
    Down(cli::DirArgs),
    #[command(hide = true)]
    LightKubelet(light_kubelet::Args),
    /// Run a CSI node plugin on a real node
    #[command(hide = true)]
    CsiPlugin(holdfast_testbed::csi_plugin::Args),
    #[command(hide = true, subcommand)]
    Internal(cli::Internal),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Drill(args) => interruptible(drill::run(args)),
        Command::Soak(args) => interruptible(drill::soak(args)),
        Command::Bench(args) => interruptible(bench::run(args)),
        Command::Up(args) => interruptible(cli::up(args)),
        Command::Cut(args) => interruptible(cli::each_node(args, Cluster::cut)),
        Command::Heal(args) => interruptible(cli::each_node(args, Cluster::heal)),
        Command::Kill(args) => interruptible(cli::each_node(args, Cluster::power_off)),
        Command::Reboot(args) => interruptible(cli::each_node(args, Cluster::reboot)),
        Command::Down(args) => interruptible(cli::down(args)),
        Command::LightKubelet(args) => interruptible(light_kubelet::run(args)),
        Command::CsiPlugin(args) => interruptible(holdfast_testbed::csi_plugin::run(args)),
        // These enter namespaces, which a process with a runtime's threads cannot.
        Command::Exec(args) => cli::exec(args),
        Command::Internal(role) => cli::internal(role).map(|()| 0),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        ExitCode::from,
    )
}

/// Runs a command to its end, or until a signal ends it and its testbeds.
fn interruptible(command: impl Future<Output = Result<()>>) -> Result<u8> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let code = tokio::select! {
            outcome = command => return outcome.map(|()| 0),
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
        };
        cli::stop_all().await.map(|()| code)
    });
    runtime.shutdown_background();
    outcome
}
