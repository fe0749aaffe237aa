//! Running a command of the user's on a host.

use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::{fstat, stat};

/// Enters the namespaces of a [`super::Request::Namespaces`], runs the command and returns its exit
/// code as a shell would. The calling process must have a single thread.
#[allow(
    unsafe_code,
    reason = "only code between fork and exec can tie a child to its parent"
)]
pub(crate) fn run_inside(namespaces: Vec<OwnedFd>, mut command: Command) -> Result<u8> {
    let here = std::env::current_dir();
    let own_users = stat("/proc/self/ns/user")?.st_ino;
    for namespace in namespaces {
        if fstat(&namespace)?.st_ino != own_users {
            setns(&namespace, CloneFlags::empty())
                .context("cannot enter the host; run this as the user who started the testbed")?;
        }
    }
    // A folder that the host does not have leaves the command in `/`.
    let _ = here.and_then(std::env::set_current_dir);
    // The terminal sends these to the command too, which decides what they mean.
    let keyboard = Signal::SIGINT | Signal::SIGQUIT;
    keyboard.thread_block()?;
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(|| {
            SigSet::empty().thread_set_mask()?;
            Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)
        });
    }
    let program = command.get_program().to_owned();
    let status = command
        .status()
        .with_context(|| format!("cannot run {}", program.display()))?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code
        .and_then(|code| u8::try_from(code).ok())
        .unwrap_or(u8::MAX))
}
