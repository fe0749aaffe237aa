//! Programs from Debian 13, through the machine's own mirror.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Package, output_of, step};

const SUITE: &str = "trixie";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub(super) fn install(package: Package, into: &Path) -> Result<()> {
    let program = package.programs().concat();
    let mirrors = output_of(Command::new("apt-get").args([
        "indextargets",
        "--format",
        "$(REPO_URI)",
        "Label: Debian",
    ]))?;
    let mirror = mirrors
        .lines()
        .next()
        .context("apt knows no Debian mirror")?;
    let work = into.join("apt");
    for folder in [
        work.join("lists/partial"),
        work.join("parts"),
        into.join("bin"),
    ] {
        fs::create_dir_all(folder)?;
    }
    fs::write(
        work.join("sources.list"),
        format!("deb [signed-by={KEYRING}] {mirror} {SUITE} main\n"),
    )?;
    let apt = || {
        let mut apt = Command::new("apt-get");
        for (option, path) in [
            ("Etc::SourceList", "sources.list"),
            ("Etc::SourceParts", "parts"),
            ("State::Lists", "lists"),
            ("Cache", ""),
        ] {
            apt.arg(format!("-oDir::{option}={}", work.join(path).display()));
        }
        apt.arg("-oAcquire::Languages=none").current_dir(&work);
        apt
    };
    step(
        "Reading the package list of Debian 13",
        apt().args(["update", "--error-on=any"]),
    )?;
    step(
        &format!("Downloading {program} from Debian 13"),
        apt().args([
            "download",
            if program == "etcd" {
                "etcd-server"
            } else {
                &program
            },
        ]),
    )?;
    let archive = fs::read_dir(&work)?
        .flatten()
        .map(|entry| entry.path())
        .find(|path| path.extension().is_some_and(|extension| extension == "deb"))
        .context("apt-get downloaded nothing")?;
    output_of(
        Command::new("dpkg-deb")
            .arg("--extract")
            .arg(archive)
            .arg(work.join("files")),
    )?;
    let installed = into.join("bin").join(&program);
    fs::rename(work.join("files/usr/bin").join(&program), &installed)?;
    // An older system's C library may be too old for it.
    output_of(Command::new(installed).arg("--version"))?;
    Ok(fs::remove_dir_all(work)?)
}
