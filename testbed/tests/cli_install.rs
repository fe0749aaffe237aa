//! Where the testbed finds Kubernetes' programs, and how it installs them.
//!
//! The programs here are scripts that say where they came from and fail, so `up` ends by quoting
//! the etcd that it ran. The only server is a mirror on loopback.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, ensure};
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tempfile::TempDir;

const KUBERNETES: [&str; 7] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubeadm",
    "kubectl",
    "kubelet",
    "kube-proxy",
];
const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") {
    "arm64"
} else {
    "amd64"
};

type Files = Arc<Mutex<HashMap<String, Vec<u8>>>>;

/// A machine with curl and an empty cache, and a mirror that serves `files`.
struct Machine {
    root: TempDir,
    mirror: String,
    files: Files,
}

impl Machine {
    fn new() -> Result<Self> {
        let root = tempfile::tempdir()?;
        fs::create_dir(root.path().join("path"))?;
        symlink(which::which("curl")?, root.path().join("path/curl"))?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mirror = format!("http://{}", listener.local_addr()?);
        let files = Files::default();
        let served = files.clone();
        std::thread::spawn(move || serve(&listener, &served));
        Ok(Self {
            root,
            mirror,
            files,
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn publish_releases(&self) -> Result<()> {
        let mut files = self.files.lock();
        for program in KUBERNETES {
            let content = script("release").into_bytes();
            files.insert(
                format!("{}.sha256", kubernetes_path(program)),
                sha256(&content).into(),
            );
            files.insert(kubernetes_path(program), content);
        }
        let release = format!("etcd-v3.5.16-linux-{ARCHITECTURE}");
        let mut archive =
            tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (name, content) in [
            ("etcdctl", script("wrong file")),
            ("etcd", script("release")),
        ] {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, format!("{release}/{name}"), content.as_bytes())?;
        }
        let archive = archive.into_inner()?.finish()?;
        let sums = format!(
            "{}  etcd-v3.5.16-darwin-amd64.zip\n{}  {release}.tar.gz\n",
            sha256(b""),
            sha256(&archive)
        );
        let folder = "/github.com/etcd-io/etcd/releases/download/v3.5.16";
        files.insert(format!("{folder}/SHA256SUMS"), sums.into());
        files.insert(format!("{folder}/{release}.tar.gz"), archive);
        Ok(())
    }

    /// Runs `up`, which must fail, and returns what it printed.
    fn up(&self, assets: Option<PathBuf>) -> Result<String> {
        let output = Command::new(env!("CARGO_BIN_EXE_holdfast-testbed"))
            .args(["up", "--dir"])
            .arg(self.path("testbed"))
            .env_clear()
            .env("PATH", self.path("path"))
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("HOLDFAST_TESTBED_MIRROR", &self.mirror)
            .envs(assets.map(|assets| ("KUBEBUILDER_ASSETS", assets)))
            .output()?;
        let printed = String::from_utf8(output.stderr)?;
        ensure!(output.status.code() == Some(1), "{printed}");
        Ok(printed)
    }
}

fn serve(listener: &TcpListener, files: &Files) -> Result<()> {
    loop {
        let (mut stream, _) = listener.accept()?;
        let head: Vec<String> = BufReader::new(&stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let body = head
            .first()
            .and_then(|line| files.lock().get(line.split(' ').nth(1)?).cloned());
        let status = if body.is_some() {
            "200 OK"
        } else {
            "404 Not Found"
        };
        let body = body.unwrap_or_default();
        write!(
            stream,
            "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
            body.len()
        )?;
        stream.write_all(&body)?;
    }
}

fn kubernetes_path(program: &str) -> String {
    format!("/dl.k8s.io/release/v1.34.3/bin/linux/{ARCHITECTURE}/{program}")
}

fn sha256(content: &[u8]) -> String {
    hex::encode(digest(&SHA256, content))
}

fn script(origin: &str) -> String {
    format!("#!/bin/sh\necho from {origin}\nexit 1\n")
}

/// A child writes the file. Were it open here, another test's fork would inherit it and keep it
/// from being run.
fn put(path: &Path, content: &str) -> Result<()> {
    let write = r#"mkdir -p "${1%/*}" && printf %s "$2" >"$1" && chmod +x "$1""#;
    ensure!(
        Command::new("sh")
            .args(["-c", write, "sh"])
            .arg(path)
            .arg(content)
            .status()?
            .success()
    );
    Ok(())
}

fn put_all(folder: &Path, origin: &str) -> Result<()> {
    KUBERNETES
        .iter()
        .chain(&["etcd"])
        .try_for_each(|name| put(&folder.join(name), &script(origin)))
}

#[track_caller]
fn assert_has(printed: &str, expected: &str) {
    assert!(printed.contains(expected), "no {expected:?} in:\n{printed}");
}

#[test]
fn assets_come_before_path() -> Result<()> {
    let machine = Machine::new()?;
    put_all(&machine.path("path"), "path")?;
    put_all(&machine.path("assets"), "assets")?;
    assert_has(&machine.up(None)?, "etcd on cloud keeps ending: from path");
    assert_has(
        &machine.up(Some(machine.path("assets")))?,
        "keeps ending: from assets",
    );
    assert_has(
        &machine.up(Some(machine.path("absent")))?,
        "absent, which is not a folder",
    );
    assert!(!machine.path("cache").exists());
    Ok(())
}

#[test]
fn releases_are_downloaded_once() -> Result<()> {
    let machine = Machine::new()?;
    machine.publish_releases()?;
    let first = machine.up(None)?;
    assert_has(
        &first,
        &format!(
            "Downloading {}{}",
            machine.mirror,
            kubernetes_path("kubectl")
        ),
    );
    assert_has(&first, "keeps ending: from release");
    machine.files.lock().clear();
    assert_has(&machine.up(None)?, "keeps ending: from release");
    Ok(())
}

#[test]
fn a_download_with_a_wrong_checksum_is_not_kept() -> Result<()> {
    let machine = Machine::new()?;
    machine.publish_releases()?;
    machine
        .files
        .lock()
        .insert(kubernetes_path("kubectl"), script("elsewhere").into());
    let printed = machine.up(None)?;
    let last = printed.lines().last().unwrap_or_default();
    assert_has(last, "error: cannot install kubernetes-1.34.3");
    assert_has(last, "kubectl does not match its published checksum");
    assert_has(last, "KUBEBUILDER_ASSETS");
    for name in ["kubernetes-1.34.3", "kubernetes-1.34.3.partial"] {
        assert!(!machine.path("cache/holdfast-testbed").join(name).exists());
    }
    Ok(())
}

#[test]
fn a_conda_installs_pinned_packages() -> Result<()> {
    let machine = Machine::new()?;
    put_all(&machine.path("packages/bin"), "conda")?;
    let mamba = format!(
        "#!/bin/sh\nwhile [ \"$1\" != --prefix ]; do shift; done\n/bin/cp -r '{}' \"$2\"\n",
        machine.path("packages").display()
    );
    put(&machine.path("path/mamba"), &mamba)?;
    let printed = machine.up(None)?;
    assert_has(&printed, "Installing kubernetes-server=1.34.3");
    assert_has(&printed, "keeps ending: from conda");
    Ok(())
}
