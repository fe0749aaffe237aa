//! The handle on a running testbed.

mod access;
mod aging;
mod chart;
mod control_plane;
mod faults;
mod kubeadm;
mod logins;
mod machines;
mod manifests;
mod node_processes;
mod nodes;
mod options;
mod programs;
mod real_nodes;
mod sockets;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ChildStdin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use serde::Serialize;

pub(crate) use access::host_environment;
pub use chart::helm;
pub use nodes::{Kubelet, NodeSpec, SITE_LABEL};
use options::Traits;
pub use options::{Login, Options, Signing, Timings};
pub(crate) use real_nodes::check_machine;

use crate::control::{self, NoAnswer, Reply};
use crate::folder::Folder;
use crate::host::{self, Process};
use crate::pki::Authority;
use crate::{CLOUD, HostStatus, supervisor, tools, wait};

/// How long anything may take to start, on a machine that is busy with other testbeds.
const START_TIMEOUT: Duration = Duration::from_secs(180);

const TRAITS: &str = "traits.json";
const CLIENT_PKI: &str = "clients";

/// The folders of the testbeds that this process has started.
static STARTED: Mutex<Vec<Folder>> = Mutex::new(Vec::new());

/// A real control plane, and the edge hosts added to it.
///
/// Clones share one testbed, from any thread or runtime. It ends with [`Cluster::stop`], with the
/// last clone, or with the process, however that ends.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    folder: Folder,
    timings: Timings,
    traits: Traits,
    /// Of servers, and with [`Signing::TwoCas`] of nothing else.
    authority: Authority,
    client_authority: Authority,
    /// Where this process reaches the API server.
    api: OnceLock<SocketAddr>,
    forwarder: sockets::Forwarder,
    real_nodes: tokio::sync::OnceCell<()>,
    _lifeline: Option<ChildStdin>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.keep();
            eprintln!("The testbed's logs are in {}", self.folder.logs().display());
        }
    }
}

impl Cluster {
    /// Starts a control plane with no nodes, and waits until it is ready.
    pub async fn start(options: Options) -> Result<Self> {
        let (dir, timings) = (options.dir.clone(), options.timings);
        let traits = Traits {
            kubeadm: options.kubeadm,
            login: options.login,
            signing: options.signing,
            has_own_signer: (options.own_signer).unwrap_or(options.signing != Signing::OneCa),
        };
        let cluster = blocking(move || Self::launch(dir, timings, traits)).await?;
        if std::env::var_os("HOLDFAST_TESTBED_KEEP").is_some_and(|value| value == "1") {
            cluster.keep_logs();
        }
        match cluster.start_control_plane(&options).await {
            Ok(()) => Ok(cluster),
            Err(error) => Err(cluster.abandon(error).await),
        }
    }

    /// Stops a testbed that did not come up, and adds to `error` where its logs are kept.
    pub(crate) async fn abandon(&self, error: anyhow::Error) -> anyhow::Error {
        let logs = self.keep_logs();
        // If this fails, the testbed still ends with its last handle.
        let _ = self.stop().await;
        anyhow!("{error:#}; the logs are in {}", logs.display())
    }

    fn launch(dir: Option<PathBuf>, timings: Timings, traits: Traits) -> Result<Self> {
        tools::system("ip", "iproute2")?;
        let programs = tools::CONTROL_PLANE
            .map(tools::kubernetes)
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let testbed = tools::holdfast("holdfast-testbed")?;
        let folder = dir.map_or_else(Folder::temporary, |dir| Folder::at(&dir))?;
        let starting = folder.create(&timings)?;
        STARTED.lock().push(folder.clone());
        let names = tools::CONTROL_PLANE.iter().chain(&["holdfast-testbed"]);
        for (name, program) in names.zip(programs.iter().chain([&testbed])) {
            std::os::unix::fs::symlink(program, folder.bin().join(name))?;
        }
        crate::folder::write(
            &folder.supervisor().join(TRAITS),
            serde_json::to_vec(&traits)?,
        )?;
        Authority::create(&folder.pki(), "kubernetes")?;
        if traits.signing == Signing::TwoCas {
            Authority::create(&folder.pki().join(CLIENT_PKI), "kubernetes-clients")?;
        }
        let lifeline = supervisor::spawn(&testbed, &folder);
        drop(starting);
        if lifeline.is_err() {
            folder.remove()?;
        }
        Self::new(folder, timings, Some(lifeline?))
    }

    /// Opens a testbed that another process started.
    pub fn attach(dir: &Path) -> Result<Self> {
        let folder = Folder::at(dir)?;
        let timings = folder.settings()?;
        Self::new(folder, timings, None)
    }

    fn new(folder: Folder, timings: Timings, lifeline: Option<ChildStdin>) -> Result<Self> {
        // An earlier release's testbed has no such file.
        let traits = std::fs::read(folder.supervisor().join(TRAITS)).ok();
        let traits: Traits =
            traits.map_or(Ok(Traits::default()), |it| serde_json::from_slice(&it))?;
        let of_clients = match traits.signing {
            Signing::TwoCas => folder.pki().join(CLIENT_PKI),
            Signing::OneCa | Signing::NoClients => folder.pki(),
        };
        Ok(Self(Arc::new(Shared {
            authority: Authority::load(&folder.pki())?,
            client_authority: Authority::load(&of_clients)?,
            folder,
            timings,
            traits,
            api: OnceLock::new(),
            forwarder: sockets::Forwarder::start()?,
            real_nodes: tokio::sync::OnceCell::new(),
            _lifeline: lifeline,
        })))
    }

    /// Lets the testbed run on after this process has ended.
    pub async fn detach(&self) -> Result<()> {
        self.supervisor(supervisor::Request::Detach).await.map(drop)
    }

    /// Ends every process, and removes the folder unless its logs are to be kept.
    pub async fn stop(&self) -> Result<()> {
        stop(&self.0.folder).await
    }

    /// Keeps the folder until `holdfast-testbed down` is run on it. Returns where the logs are.
    pub fn keep_logs(&self) -> PathBuf {
        self.0.folder.keep();
        self.0.folder.logs()
    }

    /// The testbed's folder.
    pub fn dir(&self) -> &Path {
        self.0.folder.path()
    }

    /// The timings that it was started with.
    pub fn timings(&self) -> Timings {
        self.0.timings
    }

    /// The file that takes a process's output, across its restarts.
    pub fn log(&self, host: &str, process: Process) -> PathBuf {
        self.0.folder.log(host, process)
    }

    /// An edge host's power, cables and addresses.
    pub async fn host(&self, name: &str) -> Result<HostStatus> {
        self.supervisor(supervisor::Request::Status(name.to_owned()))
            .await?
            .into_value()
    }

    /// A program in the folder that `exec` puts on `PATH`, linked there when it is first needed.
    fn program(&self, name: &str, find: fn(&str) -> Result<PathBuf>) -> Result<PathBuf> {
        let link = self.0.folder.bin().join(name);
        if !link.exists() {
            let linked = std::os::unix::fs::symlink(find(name)?, &link);
            // Another task may have been quicker.
            if !link.exists() {
                linked?;
            }
        }
        Ok(link)
    }

    async fn supervisor(&self, request: supervisor::Request) -> Result<Reply> {
        let folder = &self.0.folder;
        call(folder.supervisor(), request)
            .await
            .map_err(|error| explain_stopped(folder, error))
    }

    async fn init(&self, host: &str, request: host::Request) -> Result<Reply> {
        let (folder, host) = (self.0.folder.clone(), host.to_owned());
        blocking(move || call_init(&folder, &host, &request)).await
    }
}

/// Stops every testbed that this process has started, as an interrupted command must.
pub async fn stop_all() -> Result<()> {
    let started = std::mem::take(&mut *STARTED.lock());
    futures::future::try_join_all(started.iter().map(stop))
        .await
        .map(drop)
}

async fn stop(folder: &Folder) -> Result<()> {
    halt(folder).await?;
    if folder.is_kept() || !folder.is_marked() {
        Ok(())
    } else {
        folder.remove()
    }
}

/// Ends the testbed in `folder`, if one is running there.
pub(crate) async fn halt(folder: &Folder) -> Result<()> {
    wait::until("the testbed to stop", START_TIMEOUT, || async {
        // The supervisor ends without an answer.
        let _ = call(folder.supervisor(), supervisor::Request::Stop).await;
        Ok((!folder.is_in_use()).then_some(()))
    })
    .await
}

/// Calls a host's init. If it does not answer, finds out why.
pub(crate) fn call_init(folder: &Folder, host: &str, request: &host::Request) -> Result<Reply> {
    let error = match control::call(&folder.host(host), request) {
        Err(error) if error.is::<NoAnswer>() => error,
        answer => return answer,
    };
    if host == CLOUD {
        return Err(explain_stopped(folder, error));
    }
    control::call(
        &folder.supervisor(),
        &supervisor::Request::Status(host.to_owned()),
    )
    .map_err(|error| explain_stopped(folder, error))?;
    let dir = folder.path().display();
    Err(anyhow!(
        "{host} is powered off; `holdfast-testbed reboot --dir {dir} {host}` starts it"
    ))
}

fn explain_stopped(folder: &Folder, error: anyhow::Error) -> anyhow::Error {
    if !error.is::<NoAnswer>() {
        return error;
    }
    let dir = folder.path().display();
    anyhow!(
        "the testbed in {dir} is not running; `holdfast-testbed up --dir {dir}` starts a new one"
    )
}

async fn call(folder: PathBuf, request: impl Serialize + Send + 'static) -> Result<Reply> {
    blocking(move || control::call(&folder, &request)).await
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
