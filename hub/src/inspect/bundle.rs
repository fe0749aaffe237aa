//! The archive that `support-bundle` writes.
//!
//! The kubelet's log and the pods' are left out: they may quote a pod's environment.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;

use crate::systemd::systemctl::HUB;

const LOG_LINES: &str = "20000";

/// Writes a new file, private to this user.
pub(super) fn write(path: &Path, files: &[(&str, String)]) -> io::Result<()> {
    let file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(Timestamp::now().as_second().unsigned_abs());
        archive.append_data(
            &mut header,
            format!("holdfast-support/{name}"),
            content.as_bytes(),
        )?;
    }
    archive.into_inner()?.finish()?.sync_all()
}

/// The hub's latest lines in the journal, or why there are none.
pub(super) fn hub_log() -> String {
    let mut journal = Command::new("journalctl");
    journal.args([
        "--no-pager",
        "--output=short-iso",
        "--lines",
        LOG_LINES,
        "--unit",
        HUB,
    ]);
    match journal.output() {
        Ok(output) => {
            String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned()
        }
        Err(cause) => format!("cannot run journalctl: {cause}\n"),
    }
}
