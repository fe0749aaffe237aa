//! A stand-in for the kubelet: its heartbeat and its reports, with no containers.
//!
//! The lease, the Node and the pods each have a loop of their own, as in the stock kubelet, so
//! that one failing call never stops the heartbeat.

mod lease;
mod node;
mod pods;

use std::future::Future;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt};
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher;

/// The stock kubelet's limit on one heartbeat call.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const WATCH_RETRY: Duration = Duration::from_secs(1);

/// How to run a light kubelet.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// The kubeconfig with the node's credentials
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: PathBuf,
    /// The name of the Node
    #[arg(long, value_name = "NAME")]
    pub node_name: String,
    /// The Node's InternalIP
    #[arg(long, value_name = "ADDRESS")]
    pub node_ip: IpAddr,
    /// The range from which pods get their addresses
    #[arg(long, value_name = "CIDR")]
    pub pod_cidr: IpNet,
    /// The lease's duration; it is renewed every quarter of it
    #[arg(long, value_name = "SECONDS", default_value_t = 40, value_parser = clap::value_parser!(u16).range(1..))]
    pub lease_duration_seconds: u16,
    /// Labels to register the Node with
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = parse_label)]
    pub node_labels: Vec<(String, String)>,
    /// Shift every time that the kubelet reports
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 0,
        allow_negative_numbers = true
    )]
    pub clock_offset_seconds: i32,
}

impl Args {
    fn interval(&self) -> Duration {
        Duration::from_secs(self.lease_duration_seconds.into()) / 4
    }

    fn now(&self) -> Timestamp {
        Timestamp::now() + SignedDuration::from_secs(self.clock_offset_seconds.into())
    }
}

fn parse_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write a label as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Runs the kubelet until the process is killed.
pub async fn run(args: Args) -> Result<()> {
    let unusable = || format!("cannot use the kubeconfig {}", args.kubeconfig.display());
    // kube reads without a bound.
    holdfast_files::read(&args.kubeconfig, 8).with_context(unusable)?;
    let kubeconfig = Kubeconfig::read_from(&args.kubeconfig).with_context(unusable)?;
    let mut config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
            .await
            .with_context(unusable)?;
    config.default_retry = false;
    config.proxy_url = None;
    let client = kube::Client::try_from(config).with_context(unusable)?;

    tokio::join!(
        lease::renew_for_ever(&client, &args),
        node::report_for_ever(&client, &args),
        pods::report_for_ever(&client, &args),
    );
    Ok(())
}

/// Bounds one API call; running out of time is an error like any other.
async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    match tokio::time::timeout(CALL_TIMEOUT, request).await {
        Ok(answer) => answer,
        Err(elapsed) => Err(kube::Error::Service(elapsed.into())),
    }
}

fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// A watcher's events, with a pause after each error.
fn events<K>(
    watch: impl Stream<Item = watcher::Result<watcher::Event<K>>>,
) -> impl Stream<Item = watcher::Event<K>> {
    watch.filter_map(|event| async {
        if let Err(error) = &event {
            tracing::debug!(%error, "a watch failed");
            tokio::time::sleep(WATCH_RETRY).await;
        }
        event.ok()
    })
}

/// Logs when a repeated job starts to fail and when it works again.
struct Health {
    job: &'static str,
    failing: bool,
}

impl Health {
    fn of(job: &'static str) -> Self {
        Self {
            job,
            failing: false,
        }
    }

    fn note<T>(&mut self, outcome: &kube::Result<T>) {
        match (outcome, self.failing) {
            (Err(error), false) => tracing::warn!(%error, "cannot {}", self.job),
            (Ok(_), true) => tracing::info!("can {} again", self.job),
            _ => {}
        }
        self.failing = outcome.is_err();
    }
}
