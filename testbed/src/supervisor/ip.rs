//! Running iproute2 commands, in the supervisor's network or in a host's.

use std::fs::File;
use std::io::Write;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sched::{CloneFlags, setns};

/// Runs the lines of `script` as arguments of `ip`.
pub(super) fn run(script: &str) -> Result<()> {
    let mut ip = Command::new("ip")
        .args(["-batch", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot run ip; install the package iproute2")?;
    ip.stdin
        .take()
        .context("ip has no standard input")?
        .write_all(script.as_bytes())?;
    let output = ip.wait_with_output()?;
    let complaint = String::from_utf8_lossy(&output.stderr).replace('\n', " ");
    ensure!(
        output.status.success(),
        "ip failed on {script:?}: {complaint}"
    );
    Ok(())
}

pub(super) fn run_in(init: &Child, script: &str) -> Result<()> {
    let network = File::open(format!("/proc/{}/ns/net", init.id()))?;
    on_own_thread(|| {
        setns(&network, CloneFlags::CLONE_NEWNET)?;
        run(script)
    })
}

/// Namespaces belong to a thread, so one that changes them must not be used for anything else.
pub(super) fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| scope.spawn(work).join())
        .map_err(|_| anyhow!("a thread panicked"))?
}
