//! The processes of a machine that systemd runs.

use std::process::Command;

use anyhow::{Result, bail};

use super::services::{Process, ProcessStatus};
use crate::tools::output_of;

pub(crate) fn unit_of(process: Process) -> Option<&'static str> {
    match process {
        Process::Hub => Some("holdfast-hub"),
        Process::Kubelet => Some("kubelet"),
        Process::Containerd => Some("containerd"),
        _ => None,
    }
}

fn systemctl(process: Process, arguments: &[&str]) -> Result<String> {
    let Some(unit) = unit_of(process) else {
        bail!("systemd does not run {process} on a node that kubeadm joined");
    };
    output_of(Command::new("systemctl").args(arguments).arg(unit))
}

pub(super) fn start(process: Process) -> Result<()> {
    systemctl(process, &["start"]).map(drop)
}

/// The process is frozen first, so that it does not act on the stop.
pub(super) fn kill(process: Process) -> Result<()> {
    if status(process).running {
        set_frozen(process, true)?;
    }
    systemctl(process, &["stop", "--no-block"])?;
    // It may have ended by now.
    let _ = systemctl(process, &["kill", "--kill-whom=main", "--signal=KILL"]);
    systemctl(process, &["stop"]).map(drop)
}

/// Restarts a process that runs, with its unit's files as they are now.
pub(super) fn reload(process: Process) -> Result<()> {
    output_of(Command::new("systemctl").arg("daemon-reload"))?;
    if status(process).running {
        systemctl(process, &["restart"])?;
    }
    Ok(())
}

pub(super) fn set_frozen(process: Process, freeze: bool) -> Result<()> {
    let signal = if freeze { "STOP" } else { "CONT" };
    systemctl(process, &["kill", "--kill-whom=main", "--signal", signal]).map(drop)
}

pub(super) fn status(process: Process) -> ProcessStatus {
    let shown = systemctl(process, &["show", "--property=MainPID,NRestarts"]).unwrap_or_default();
    let number = |key: &str| {
        let value = shown.lines().find_map(|line| line.strip_prefix(key));
        value.and_then(|value| value.parse::<u32>().ok())
    };
    let state = || {
        let main = procfs::process::Process::new(number("MainPID=")?.try_into().ok()?);
        Some(main.ok()?.stat().ok()?.state)
    };
    let state = state();
    ProcessStatus {
        running: state.is_some(),
        frozen: state == Some('T'),
        crashes: number("NRestarts=").unwrap_or(0),
    }
}
