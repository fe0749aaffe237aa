//! A host's processes, kept running as systemd would.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::folder::{self, Folder};

const RESTART_DELAY: Duration = Duration::from_secs(1);

/// A process that the testbed runs on a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Process {
    /// `holdfast-hub`, on an edge host.
    Hub,
    /// The kubelet, light or real.
    Kubelet,
    /// containerd, on a real node.
    Containerd,
    /// kube-proxy, on a real node.
    KubeProxy,
    /// A replica of `holdfast-ctrl`, counted from 0.
    Ctrl(u8),
    /// kube-controller-manager.
    ControllerManager,
    /// kube-scheduler.
    Scheduler,
    /// kube-apiserver.
    ApiServer,
    /// etcd.
    Etcd,
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hub => "hub",
            Self::Kubelet => "kubelet",
            Self::Containerd => "containerd",
            Self::KubeProxy => "kube-proxy",
            Self::Ctrl(replica) => return write!(f, "ctrl-{replica}"),
            Self::ControllerManager => "controller-manager",
            Self::Scheduler => "scheduler",
            Self::ApiServer => "api-server",
            Self::Etcd => "etcd",
        })
    }
}

/// The state of a [`Process`] since its host was last powered on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessStatus {
    /// Whether it exists, frozen or not.
    pub running: bool,
    /// Whether it is stopped by a signal.
    pub frozen: bool,
    /// How often it has ended without being killed by the testbed.
    pub crashes: u32,
}

/// How to run a process.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Service {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// Files that another process makes, and without which this one cannot start.
    pub needs: Vec<PathBuf>,
}

impl Service {
    pub(crate) fn new(program: PathBuf) -> Self {
        Self {
            program,
            ..Self::default()
        }
    }

    pub(crate) fn arguments(mut self, more: impl IntoIterator<Item = impl ToString>) -> Self {
        self.arguments
            .extend(more.into_iter().map(|argument| argument.to_string()));
        self
    }

    pub(crate) fn flag(self, name: &str, value: impl fmt::Display) -> Self {
        self.arguments([format!("--{name}={value}")])
    }

    pub(crate) fn file(self, name: &str, path: impl AsRef<std::path::Path>) -> Self {
        self.flag(name, path.as_ref().display())
    }

    pub(crate) fn after(mut self, file: impl Into<PathBuf>) -> Self {
        self.needs.push(file.into());
        self
    }
}

#[derive(Clone, Copy)]
enum State {
    Killed,
    Due(Instant),
    Running { pid: Pid, frozen: bool },
}

struct Unit {
    service: Service,
    log: PathBuf,
    state: State,
    crashes: u32,
}

pub(super) struct Services {
    folder: Folder,
    host: String,
    units: BTreeMap<Process, Unit>,
}

impl Services {
    pub(super) fn new(folder: Folder, host: String) -> Self {
        Self {
            folder,
            host,
            units: BTreeMap::new(),
        }
    }

    pub(super) fn run(&mut self, process: Process, service: Service) -> Result<()> {
        let (state, crashes) = self
            .units
            .get(&process)
            .map_or((State::Killed, 0), |old| (old.state, old.crashes));
        let log = self.folder.log(&self.host, process);
        self.units.insert(
            process,
            Unit {
                service,
                log,
                state,
                crashes,
            },
        );
        self.start(process)
    }

    pub(super) fn replace(&mut self, process: Process, service: Service) -> Result<()> {
        let unit = self.unit(process)?;
        unit.service = service;
        if let State::Killed = unit.state {
            return Ok(());
        }
        self.kill(process)?;
        self.start(process)
    }

    pub(super) fn start(&mut self, process: Process) -> Result<()> {
        let unit = self.unit(process)?;
        if let State::Running { .. } = unit.state {
            return Ok(());
        }
        unit.state = State::Due(Instant::now());
        unit.spawn_if_due()
    }

    pub(super) fn kill(&mut self, process: Process) -> Result<()> {
        let unit = self.unit(process)?;
        if let State::Running { pid, .. } = unit.state {
            kill(pid, Signal::SIGKILL)?;
            waitpid(pid, None)?;
            unit.note("killed");
        }
        unit.state = State::Killed;
        Ok(())
    }

    pub(super) fn set_frozen(&mut self, process: Process, freeze: bool) -> Result<()> {
        let unit = self.unit(process)?;
        let State::Running { pid, frozen } = &mut unit.state else {
            anyhow::bail!("{process} is not running on {}", self.host);
        };
        kill(
            *pid,
            if freeze {
                Signal::SIGSTOP
            } else {
                Signal::SIGCONT
            },
        )?;
        *frozen = freeze;
        unit.note(if freeze { "frozen" } else { "thawed" });
        Ok(())
    }

    pub(super) fn status(&self, process: Process) -> ProcessStatus {
        self.units
            .get(&process)
            .map_or_else(ProcessStatus::default, |unit| ProcessStatus {
                running: matches!(unit.state, State::Running { .. }),
                frozen: matches!(unit.state, State::Running { frozen: true, .. }),
                crashes: unit.crashes,
            })
    }

    /// Reaps every child, orphans too, and starts what is due.
    pub(super) fn tend(&mut self) {
        while let Ok(status) = waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            let (ended, how) = match status {
                WaitStatus::Exited(pid, code) => (pid, format!("exit code {code}")),
                WaitStatus::Signaled(pid, signal, _) => (pid, signal.to_string()),
                _ => break,
            };
            for (process, unit) in &mut self.units {
                if matches!(unit.state, State::Running { pid, .. } if pid == ended) {
                    eprintln!("{process} on {} ended with {how}", self.host);
                    unit.crashes += 1;
                    unit.state = State::Due(Instant::now() + RESTART_DELAY);
                }
            }
        }
        for unit in self.units.values_mut() {
            if let Err(error) = unit.spawn_if_due() {
                unit.note(&format!("{error:#}"));
                unit.crashes += 1;
                unit.state = State::Due(Instant::now() + RESTART_DELAY);
            }
        }
    }

    fn unit(&mut self, process: Process) -> Result<&mut Unit> {
        self.units
            .get_mut(&process)
            .with_context(|| format!("{} has no {process}", self.host))
    }
}

impl Unit {
    fn spawn_if_due(&mut self) -> Result<()> {
        let due = matches!(self.state, State::Due(at) if at <= Instant::now());
        if !due || !self.service.needs.iter().all(|file| file.exists()) {
            return Ok(());
        }
        let log = folder::append(&self.log)?;
        let child = Command::new(&self.service.program)
            .args(&self.service.arguments)
            .envs(&self.service.environment)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot run {}", self.service.program.display()))?;
        self.state = State::Running {
            pid: Pid::from_raw(child.id().try_into()?),
            frozen: false,
        };
        Ok(())
    }

    /// Puts what the testbed did among the process's own lines.
    fn note(&self, what: &str) {
        if let Ok(mut log) = folder::append(&self.log) {
            let _ = writeln!(log, "{:.3} testbed: {what}", jiff::Timestamp::now());
        }
    }
}
