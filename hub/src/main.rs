//! The `holdfast-hub` command.

mod allocator;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use holdfast_hub::config::{self, Config};
use holdfast_hub::{inspect, install, systemd};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// Holdfast's node agent: a caching API proxy and a member of its site's pool.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the hub until SIGTERM or Ctrl-C.
    Run {
        /// The configuration file.
        #[arg(long, value_name = "FILE", default_value = config::DEFAULT_PATH)]
        config: PathBuf,
        /// How to write the log. RUST_LOG chooses what is in it.
        #[arg(long, env = "HOLDFAST_LOG_FORMAT", default_value = "text")]
        log_format: LogFormat,
    },
    /// Put the hub between this node's kubelet and the API server; roll back if that fails.
    Install(install::Install),
    /// Restore the node as it was before `install`.
    Uninstall(install::Uninstall),
    /// Get a new certificate for a node whose own has expired. Pods keep running.
    Rejoin(install::Rejoin),
    #[command(flatten)]
    Inspect(inspect::Command),
    /// Print completions for a shell.
    Completions {
        /// The shell.
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder.
    #[command(hide = true)]
    Manual { folder: PathBuf },
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn main() -> ExitCode {
    execute(Arguments::parse().command).unwrap_or_else(|cause| {
        let _ = writeln!(std::io::stderr(), "holdfast-hub: {cause}");
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run { config, log_format } => run(&config, log_format)?,
        Command::Install(install) => runtime()?.block_on(install.run())?,
        Command::Uninstall(uninstall) => runtime()?.block_on(uninstall.run())?,
        Command::Rejoin(rejoin) => {
            writeln!(std::io::stdout(), "{}", runtime()?.block_on(rejoin.run())?)?
        }
        Command::Inspect(question) => return Ok(runtime()?.block_on(question.run())?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut Arguments::command(),
                "holdfast-hub",
                &mut script,
            );
            std::io::stdout().write_all(&script)?;
        }
        Command::Manual { folder } => clap_mangen::generate_to(Arguments::command(), &folder)
            .with_context(|| format!("cannot write into {}; create it", folder.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A request stays on one thread: handing it to another costs more than the hub's work on it.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

fn run(config: &Path, log_format: LogFormat) -> anyhow::Result<()> {
    allocator::keep_small();
    systemd::inherit();
    let config = Config::load(config)?;
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new("warn,holdfast_hub=info,sled=off,kube_client=off"));
    let log = std::io::stderr;
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(log)
        .with_ansi(log().is_terminal())
        .log_internal_errors(false);
    match log_format {
        LogFormat::Text => subscriber.init(),
        LogFormat::Json => subscriber.json().flatten_event(true).init(),
    }
    // sled makes its files with the default mode.
    umask(Mode::S_IRWXG | Mode::S_IRWXO);
    // The usual soft limit is below what the listeners allow.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files);

    let runtime = runtime()?;
    let outcome = runtime.block_on(async {
        let (mut terminate, mut interrupt) = (
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        let stop = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        Ok(holdfast_hub::agent::run(config, stop).await?)
    });
    // A thread may be stuck on a broken disk.
    runtime.shutdown_background();
    outcome
}
