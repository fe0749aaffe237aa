//! `kubectl holdfast`: the fleet at a glance, from what the controller has written.

mod explain;
mod outages;
mod release;
mod sites;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::{Parser, Subcommand, ValueEnum};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

/// Shows how Holdfast's sites and nodes stand.
#[derive(Debug, Parser)]
#[command(name = "kubectl-holdfast", bin_name = "kubectl holdfast", version)]
pub struct Plugin {
    /// The kubeconfig [default: $KUBECONFIG or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List the sites, worst first
    Sites(sites::Args),
    /// Give a node's verdict, its evidence, and what will happen next
    Explain {
        #[arg(value_parser = name)]
        node: String,
    },
    /// List recent outages, newest first
    Outages {
        #[arg(value_parser = name)]
        pool: Option<String>,
        #[arg(short, long)]
        output: Option<Output>,
    },
    /// End a node's hold, after saying what that will evict
    Release {
        #[arg(value_parser = name)]
        node: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Output {
    Json,
}

impl Plugin {
    /// Carries the command out.
    pub async fn run(self) -> Result<()> {
        let client = self.client().await.context("cannot use the kubeconfig")?;
        let outcome = match self.command {
            Command::Sites(args) => sites::run(client, args).await,
            Command::Explain { node } => explain::run(client, &node).await,
            Command::Outages { pool, output } => outages::run(client, pool, output).await,
            Command::Release { node, yes } => release::run(client, &node, yes).await,
        };
        outcome.or_else(|error| {
            match (error.downcast_ref(), error.downcast_ref::<std::io::Error>()) {
                (Some(kube::Error::Api(status)), _) => Err(anyhow!("{}", status.message.trim())),
                (_, Some(cause)) if cause.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
                _ => Err(error),
            }
        })
    }

    async fn client(&self) -> Result<Client> {
        // An error means that a provider is installed already.
        let _ = std::sync::Arc::unwrap_or_clone(crate::crypto::provider()).install_default();
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), Some(_)) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (path, None) => crate::credentials::load(path.as_deref())
                .await
                .map_err(|it| anyhow!("{it}"))?,
        };
        config.connect_timeout = Some(Duration::from_secs(10));
        Ok(Client::try_from(config)?)
    }
}

/// As kubectl prints it, a name may have its kind before it.
fn name(text: &str) -> Result<String, &'static str> {
    let name = text
        .rsplit('/')
        .next()
        .filter(|it| crate::view::is_name(it));
    name.map(str::to_owned)
        .ok_or("that is not the name of an object")
}

fn print(text: &str) -> Result<()> {
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
