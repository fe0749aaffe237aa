//! The `holdfast-ctrl` command line.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::Parser;
use holdfast_ctrl::{Connection, Settings};
use tracing_subscriber::EnvFilter;

/// Keeps the pods of cut-off edge nodes, and lets those of dead ones go.
#[derive(Parser)]
#[command(name = "holdfast-ctrl", version)]
enum Command {
    /// Run one replica of the controller.
    Run {
        #[command(flatten)]
        settings: Settings,
        /// How to write the log. RUST_LOG chooses what is in it.
        #[arg(long, env = "HOLDFAST_LOG_FORMAT", default_value = "text", value_parser = ["text", "json"])]
        log_format: String,
    },
    /// Undo all that the controller changed. Its replicas must be stopped.
    Uninstall {
        #[command(flatten)]
        connection: Connection,
        /// First stop the replicas, by scaling this Deployment to zero
        #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        deployment: Option<String>,
    },
    /// Print the custom resource definitions.
    Crds,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let command = Command::parse();
    // The client logs each failed request; the controller reports those itself, once.
    let quiet = |_| EnvFilter::new("warn,holdfast_ctrl=info,kube_client=off,kube_runtime=off");
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(quiet))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false);
    match &command {
        Command::Run { log_format, .. } if log_format == "json" => {
            log.json().flatten_event(true).init()
        }
        _ => log.init(),
    }
    match execute(command).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("holdfast-ctrl: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn execute(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Run { settings, .. } => holdfast_ctrl::run(settings).await?,
        Command::Uninstall {
            connection,
            deployment,
        } => {
            if let Some(deployment) = deployment {
                holdfast_ctrl::stop(&connection, &deployment).await?;
            }
            holdfast_ctrl::uninstall(connection).await?;
        }
        Command::Crds => write!(std::io::stdout(), "{}", holdfast_ctrl::definitions()?)?,
    }
    Ok(())
}
