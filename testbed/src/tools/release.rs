//! Installing the projects' official releases, checked against their published checksums.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use ring::digest::{SHA256, digest};

use super::{
    COREDNS_VERSION, ETCD_VERSION, HELM_VERSION, KUBERNETES_VERSION, OLDEST_KUBECTL_VERSION,
    Package, output_of, step,
};

/// Replaces `https://` in every address, for a machine behind a mirror.
const MIRROR: &str = "HOLDFAST_TESTBED_MIRROR";

pub(super) fn install(package: Package, into: &Path) -> Result<()> {
    let architecture = super::go_architecture()?;
    let bin = into.join("bin");
    fs::create_dir_all(&bin)?;
    for program in package.programs() {
        let (folder, file, checksums) = source(package, program, architecture)?;
        let download = into.join(&file);
        fetch(&folder, &file, &checksums, &download)?;
        let path = bin.join(program);
        if file == *program {
            fs::rename(&download, &path)?;
        } else {
            extract(&download, program, &path)?;
            fs::remove_file(&download)?;
        }
        fs::set_permissions(&path, Permissions::from_mode(0o755))?;
    }
    Ok(())
}

/// A release's folder, and in it the file that holds the program and the file of checksums.
fn source(package: Package, program: &str, architecture: &str) -> Result<(String, String, String)> {
    let of_kubernetes = |version: &str| {
        let folder = format!("dl.k8s.io/release/v{version}/bin/linux/{architecture}");
        (folder, program.to_owned(), format!("{program}.sha256"))
    };
    Ok(match package {
        Package::Kubernetes => of_kubernetes(KUBERNETES_VERSION),
        Package::OldestKubectl => of_kubernetes(OLDEST_KUBECTL_VERSION),
        Package::Containerd | Package::Registry => anyhow::bail!("only Debian's build is used"),
        Package::Etcd => (
            format!("github.com/etcd-io/etcd/releases/download/v{ETCD_VERSION}"),
            format!("etcd-v{ETCD_VERSION}-linux-{architecture}.tar.gz"),
            "SHA256SUMS".to_owned(),
        ),
        Package::Helm => {
            let file = format!("helm-v{HELM_VERSION}-linux-{architecture}.tar.gz");
            let checksums = format!("{file}.sha256sum");
            ("get.helm.sh".to_owned(), file, checksums)
        }
        Package::CoreDns => {
            let file = format!("coredns_{COREDNS_VERSION}_linux_{architecture}.tgz");
            let checksums = format!("{file}.sha256");
            (
                format!("github.com/coredns/coredns/releases/download/v{COREDNS_VERSION}"),
                file,
                checksums,
            )
        }
    })
}

fn fetch(folder: &str, file: &str, checksums: &str, to: &Path) -> Result<()> {
    let folder = match std::env::var(MIRROR) {
        Ok(mirror) if !mirror.is_empty() => format!("{}/{folder}", mirror.trim_end_matches('/')),
        _ => format!("https://{folder}"),
    };
    let curl = |name: &str| {
        let mut curl = Command::new("curl");
        curl.args([
            "--fail",
            "--silent",
            "--show-error",
            "--location",
            "--proto-redir",
            "=https",
        ])
        .args([
            "--retry",
            "2",
            "--connect-timeout",
            "20",
            "--speed-time",
            "60",
            "--url",
        ])
        .arg(format!("{folder}/{name}"));
        curl
    };
    let published = output_of(&mut curl(checksums))
        .with_context(|| format!("cannot download {folder}/{checksums}"))?;
    let expected = checksum_of(file, &published)
        .with_context(|| format!("{folder}/{checksums} has no checksum for {file}"))?;
    step(
        &format!("Downloading {folder}/{file}"),
        curl(file).arg("--output").arg(to),
    )?;
    let actual = hex::encode(digest(&SHA256, &fs::read(to)?));
    ensure!(
        actual.eq_ignore_ascii_case(expected),
        "{folder}/{file} does not match its published checksum"
    );
    Ok(())
}

/// Reads the output of `sha256sum`, or a checksum alone.
fn checksum_of<'a>(file: &str, published: &'a str) -> Option<&'a str> {
    published.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let checksum = words.next()?;
        words
            .next()
            .is_none_or(|name| name.rsplit(['/', '*']).next() == Some(file))
            .then_some(checksum)
    })
}

fn extract(archive: &Path, program: &str, to: &Path) -> Result<()> {
    let mut files = tar::Archive::new(GzDecoder::new(File::open(archive)?));
    for entry in files.entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(program) {
            std::io::copy(&mut entry, &mut File::create(to)?)?;
            return Ok(());
        }
    }
    bail!("{} does not hold {program}", archive.display())
}
