//! The commands that work on a testbed's folder.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};

pub use crate::cluster::stop_all;
use crate::cluster::{call_init, check_machine, halt, host_environment};
use crate::folder::Folder;
use crate::{
    Cluster, Kubelet, Login, NodeSpec, Options, Signing, Timings, host, supervisor, tools,
};

const SITE: &str = "site-1";

/// Names a testbed.
#[derive(Args)]
pub struct DirArgs {
    /// The testbed's folder
    #[arg(long, value_name = "D")]
    dir: PathBuf,
}

/// The arguments of [`up`].
#[derive(Args)]
pub struct UpArgs {
    #[command(flatten)]
    testbed: DirArgs,
    /// How many edge nodes to start
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=250))]
    nodes: u8,
    /// How many of them run a real kubelet and containerd [default: none, or all with --kubeadm]
    #[arg(long, value_name = "K")]
    real: Option<u8>,
    /// Boot the real nodes with systemd, join them with kubeadm, and install their hubs from the package
    #[arg(long)]
    kubeadm: bool,
    /// Start a kubeadm cluster on which Holdfast is yet to be installed; see docs/tutorial.md
    #[arg(long, conflicts_with_all = ["real", "login", "signing"])]
    without_holdfast: bool,
    /// How kubelets prove who they are
    #[arg(long, value_enum, default_value_t)]
    login: Login,
    /// Which client certificates the cluster signs
    #[arg(long, value_enum, default_value_t)]
    signing: Signing,
    /// Use Kubernetes' own timings, not compressed ones
    #[arg(long)]
    production_timings: bool,
}

/// Starts a testbed that outlives this process.
pub async fn up(args: UpArgs) -> Result<()> {
    let UpArgs {
        testbed: DirArgs { dir },
        nodes,
        real,
        kubeadm,
        without_holdfast,
        login,
        signing,
        production_timings,
    } = args;
    let kubeadm = kubeadm || without_holdfast;
    let real = real.unwrap_or(if kubeadm { nodes } else { 0 });
    ensure!(
        real <= nodes,
        "--real {real} is more than --nodes {nodes}; raise --nodes"
    );
    if real > 0 || kubeadm {
        check_machine()?;
    }
    tools::holdfast("holdfast-hub")?;
    tools::holdfast("holdfast-ctrl")?;
    let timings = if production_timings {
        Timings::Production
    } else {
        Timings::Compressed
    };
    let started = Instant::now();
    let report = |what: &str| eprintln!("{:>5.1} s  {what}", started.elapsed().as_secs_f64());
    report("starting the control plane");
    let options = match without_holdfast {
        true => Options::without_holdfast(),
        false => Options::default(),
    };
    let cluster = Cluster::start(Options {
        dir: Some(dir),
        timings,
        kubeadm,
        login,
        signing,
        ..options
    })
    .await?;
    let specs: Vec<NodeSpec> = (1..=nodes)
        .map(|number| NodeSpec {
            kubelet: if number <= real {
                Kubelet::Real
            } else {
                Kubelet::Light
            },
            ..NodeSpec::new(format!("edge-{number}"), SITE)
        })
        .collect();
    let joined = async {
        if without_holdfast {
            report("joining the nodes with kubeadm");
            cluster.add_nodes_without_holdfast(&specs).await?;
        } else if !specs.is_empty() {
            report(&format!("starting the nodes of {SITE}"));
            cluster.add_nodes(&specs).await?;
            report("waiting for the pool to elect a leader");
            cluster.wait_until_pooled(SITE).await?;
        }
        cluster.detach().await
    };
    if let Err(error) = joined.await {
        return Err(cluster.abandon(error).await);
    }
    report("ready");
    let dir = cluster.dir().to_string_lossy();
    let kinds = if without_holdfast {
        "nodes"
    } else {
        "nodes,nodepools"
    };
    println!(
        "Try: holdfast-testbed exec --dir {} cloud -- kubectl get {kinds}",
        shlex::try_quote(&dir)?
    );
    Ok(())
}

/// Ends a testbed, if it is running, and removes all that it made.
pub async fn down(args: DirArgs) -> Result<()> {
    let folder = Folder::at(&args.dir)?;
    if !folder.is_marked() {
        eprintln!(
            "There is no testbed in {}; nothing was removed.",
            args.dir.display()
        );
        return Ok(());
    }
    halt(&folder).await?;
    folder.remove()
}

/// Names nodes of a testbed.
#[derive(Args)]
pub struct NodeArgs {
    #[command(flatten)]
    testbed: DirArgs,
    /// The nodes, such as edge-1
    #[arg(value_name = "NODE", required = true)]
    nodes: Vec<String>,
}

/// Does the same to each node, or to none if a name is wrong.
pub async fn each_node(
    args: NodeArgs,
    act: impl AsyncFn(&Cluster, &str) -> Result<()>,
) -> Result<()> {
    let cluster = Cluster::attach(&args.testbed.dir)?;
    for node in &args.nodes {
        cluster.host(node).await?;
    }
    for node in &args.nodes {
        act(&cluster, node).await?;
    }
    Ok(())
}

/// The arguments of [`exec`].
#[derive(Args)]
pub struct ExecArgs {
    #[command(flatten)]
    testbed: DirArgs,
    /// cloud, or a node such as edge-1
    host: String,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Runs a command on a host and returns its exit code. The process must have a single thread.
pub fn exec(args: ExecArgs) -> Result<u8> {
    let folder = Folder::at(&args.testbed.dir)?;
    folder.settings::<Timings>()?;
    let namespaces = call_init(&folder, &args.host, &host::Request::Namespaces)?.into_files();
    let mut words = args.command.into_iter();
    let mut command = Command::new(words.next().unwrap_or_default());
    command
        .args(words)
        .envs(host_environment(&folder, &args.host)?);
    host::run_inside(namespaces, command)
}

/// The roles in which the testbed runs its own program.
#[derive(Subcommand)]
#[allow(missing_docs, reason = "the fields are a folder and a host's name")]
pub enum Internal {
    /// Make the supervisor's namespaces
    Isolate { dir: PathBuf },
    /// Be the supervisor
    Supervise { dir: PathBuf },
    /// Be a host's init
    Init {
        dir: PathBuf,
        host: String,
        #[arg(long)]
        real: bool,
    },
    /// Take the calls to a host whose init is systemd
    Attend { dir: PathBuf, host: String },
}

/// Plays an internal role. The process must have a single thread.
pub fn internal(role: Internal) -> Result<()> {
    match role {
        Internal::Isolate { dir } => supervisor::isolate(&Folder::at(&dir)?),
        Internal::Supervise { dir } => supervisor::supervise(Folder::at(&dir)?),
        Internal::Init { dir, host, real } => host::init(Folder::at(&dir)?, host, real),
        Internal::Attend { dir, host } => host::attend(&Folder::at(&dir)?, &host),
    }
}
