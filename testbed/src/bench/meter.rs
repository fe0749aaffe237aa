//! What the kernel counts for a process.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use procfs::process::{Process, all_processes};
use procfs::{CpuInfo, Current, Meminfo};

use super::SETTLE_TIMEOUT;
use crate::{Cluster, wait};

pub(super) const MIB: f64 = (1 << 20) as f64;

pub(super) struct Meter(Process);

impl Meter {
    pub(super) fn of(pid: i32) -> Result<Self> {
        let process = Process::new(pid).with_context(|| format!("there is no process {pid}"))?;
        Ok(Self(process))
    }

    /// The process of `program` whose arguments name a file in `folder`.
    pub(super) async fn find(program: &str, folder: &Path) -> Result<Self> {
        let folder = format!("{}/", folder.display());
        let is_wanted = |process: &Process| match process.cmdline().as_deref() {
            Ok([name, arguments @ ..]) => {
                Path::new(name).ends_with(program)
                    && arguments.iter().any(|argument| argument.contains(&folder))
            }
            _ => false,
        };
        wait::until(&format!("{program} to run"), SETTLE_TIMEOUT, || async {
            Ok(all_processes()?.flatten().find(is_wanted).map(Self))
        })
        .await
    }

    pub(super) async fn on_node(cluster: &Cluster, node: &str, program: &str) -> Result<Self> {
        Self::find(program, &cluster.disk_path(node)).await
    }

    pub(super) async fn hub(cluster: &Cluster, node: &str) -> Result<Self> {
        Self::on_node(cluster, node, "holdfast-hub").await
    }

    pub(super) fn pid(&self) -> i32 {
        self.0.pid
    }

    /// In user and system mode, by all threads, those that have ended too.
    pub(super) fn cpu(&self) -> Result<Duration> {
        let clock = clock_getcpuclockid(Pid::from_raw(self.0.pid));
        let time = clock.and_then(clock_gettime);
        Ok(time.context("a measured process has ended")?.into())
    }

    pub(super) fn resident_mib(&self) -> Result<f64> {
        mib(self.0.status()?.vmrss)
    }

    pub(super) fn peak_resident_mib(&self) -> Result<f64> {
        mib(self.0.status()?.vmhwm)
    }

    /// Whole pages that it has sent to a disk, without the file system's journal.
    pub(super) fn bytes_written(&self) -> Result<u64> {
        Ok(self.0.io()?.write_bytes)
    }

    /// Bytes sent and received on a link of its host, with the headers of each packet.
    pub(super) fn traffic(&self, link: &str) -> Result<u64> {
        let links = self.0.dev_status()?;
        let link = links.get(link).context("a host has lost a link")?;
        Ok(link.sent_bytes + link.recv_bytes)
    }
}

fn mib(kib: Option<u64>) -> Result<f64> {
    Ok(kib.context("a measured process has ended")? as f64 / 1024.0)
}

pub(super) fn machine() -> Result<String> {
    let cpus = CpuInfo::current()?;
    Ok(format!(
        "{} x {}, {:.0} GiB, Linux {}",
        cpus.num_cores(),
        cpus.model_name(0).unwrap_or(std::env::consts::ARCH),
        Meminfo::current()?.mem_total as f64 / MIB / 1024.0,
        std::fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
    ))
}
