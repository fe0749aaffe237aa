//! Calls to systemd.

use std::os::unix::process::CommandExt;
use std::process::Command;

pub(crate) const HUB: &str = "holdfast-hub.service";
pub(crate) const ADDRESS: &str = "holdfast-hub-address.service";
pub(crate) const KUBELET: &str = "kubelet.service";

/// systemd refused a command, for this reason.
#[derive(Debug)]
pub(crate) struct Error {
    pub(crate) command: String,
    pub(crate) cause: String,
}

pub(crate) fn run(arguments: &[&str]) -> Result<String, Error> {
    let failed = |cause: &str| Error {
        command: arguments.join(" "),
        cause: cause.to_owned(),
    };
    let output = Command::new("systemctl")
        .args(arguments)
        .env("SYSTEMD_COLORS", "0")
        // Out of reach of Ctrl-C, which must not cut a rollback short.
        .process_group(0)
        .output()
        .map_err(|cause| failed(&cause.to_string()))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let first_line = said.lines().next().unwrap_or("it gave no reason");
        return Err(failed(first_line.trim_end_matches('.')));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub(crate) fn property(unit: &str, name: &str) -> Result<String, Error> {
    run(&["show", "--value", "--property", name, unit])
}
