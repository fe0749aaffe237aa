//! Finding the programs that a testbed runs, and installing those of Kubernetes that are missing.

mod conda;
mod debian;
mod release;

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

const KUBERNETES_VERSION: &str = "1.34.3";
/// The oldest that Holdfast supports.
const OLDEST_KUBECTL_VERSION: &str = "1.31.4";
pub(crate) const OLDEST_KUBECTL: &str = "kubectl-oldest";
/// The first of the 3.5 line in Debian. With 3.4 the API server cannot serve streaming lists.
const ETCD_VERSION: &str = "3.5.16";
pub(crate) const COREDNS_VERSION: &str = "1.8.4";
/// Debian 12's own containerd cannot pin an image.
pub(crate) const RECENT_CONTAINERD: &str = "containerd-recent";
pub(crate) const REGISTRY: &str = "docker-registry";
const HELM_VERSION: &str = "4.2.0";

/// What a control plane needs.
pub(crate) const CONTROL_PLANE: [&str; 5] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
];

/// Programs that are installed together.
#[derive(Clone, Copy)]
enum Package {
    Kubernetes,
    Etcd,
    CoreDns,
    Helm,
    OldestKubectl,
    Containerd,
    Registry,
}

/// Puts a package's programs into `bin` under the folder that it is given.
type Installer = fn(Package, &Path) -> Result<()>;

impl Package {
    fn of(program: &str) -> Self {
        match program {
            "etcd" => Self::Etcd,
            "coredns" => Self::CoreDns,
            "helm" => Self::Helm,
            OLDEST_KUBECTL => Self::OldestKubectl,
            RECENT_CONTAINERD => Self::Containerd,
            REGISTRY => Self::Registry,
            _ => Self::Kubernetes,
        }
    }

    fn name(self) -> String {
        match self {
            Self::Kubernetes => format!("kubernetes-{KUBERNETES_VERSION}"),
            Self::Etcd | Self::Containerd | Self::Registry => self.programs().concat(),
            Self::CoreDns => format!("coredns-{COREDNS_VERSION}"),
            Self::Helm => format!("helm-{HELM_VERSION}"),
            Self::OldestKubectl => format!("kubectl-{OLDEST_KUBECTL_VERSION}"),
        }
    }

    fn programs(self) -> &'static [&'static str] {
        match self {
            Self::Kubernetes => &[
                "kube-apiserver",
                "kube-controller-manager",
                "kube-scheduler",
                "kubeadm",
                "kubectl",
                "kubelet",
                "kube-proxy",
            ],
            Self::Etcd => &["etcd"],
            Self::CoreDns => &["coredns"],
            Self::Helm => &["helm"],
            Self::OldestKubectl => &["kubectl"],
            Self::Containerd => &["containerd"],
            Self::Registry => &[REGISTRY],
        }
    }

    fn installers(self) -> &'static [Installer] {
        match self {
            // conda-forge comes last, since its etcd is 3.4.
            Self::Etcd => &[debian::install, release::install, conda::install],
            Self::Containerd | Self::Registry => &[debian::install],
            _ => &[conda::install, release::install],
        }
    }
}

/// Finds a Kubernetes program in `KUBEBUILDER_ASSETS`, on `PATH` or in the user's cache, where it
/// is installed if need be.
pub(crate) fn kubernetes(program: &str) -> Result<PathBuf> {
    if let Some(assets) = std::env::var_os("KUBEBUILDER_ASSETS").filter(|path| !path.is_empty()) {
        let assets = std::path::absolute(assets)?;
        ensure!(
            assets.is_dir(),
            "KUBEBUILDER_ASSETS names {}, which is not a folder; correct or unset it",
            assets.display()
        );
        if assets.join(program).is_file() {
            return Ok(assets.join(program));
        }
    }
    if let Ok(found) = which::which(program) {
        return Ok(std::path::absolute(found)?);
    }
    let package = Package::of(program);
    let home = cache()?.join(package.name());
    let path = home.join("bin").join(
        program
            .trim_end_matches("-oldest")
            .trim_end_matches("-recent"),
    );
    if !path.is_file() {
        install(package, &home)?;
    }
    Ok(path)
}

fn cache() -> Result<PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let base = chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = base
        .context("there is no home folder for a cache; set XDG_CACHE_HOME")?
        .join("holdfast-testbed");
    fs::create_dir_all(&cache).with_context(|| {
        format!(
            "cannot make {}; set XDG_CACHE_HOME to a folder of yours",
            cache.display()
        )
    })?;
    Ok(cache)
}

/// A package appears in the cache whole or not at all, and one process installs it at a time.
fn install(package: Package, home: &Path) -> Result<()> {
    let lock = File::create(home.with_added_extension("lock"))?;
    lock.lock()?;
    let missing = |folder: &Path| {
        package
            .programs()
            .iter()
            .find(|program| !folder.join("bin").join(program).is_file())
    };
    if missing(home).is_none() {
        return Ok(());
    }
    let staging = home.with_added_extension("partial");
    let mut failures = Vec::new();
    for installer in package.installers() {
        crate::folder::remove_tree(&staging)?;
        match installer(package, &staging).map(|()| missing(&staging)) {
            Ok(None) => {
                crate::folder::remove_tree(home)?;
                return Ok(fs::rename(&staging, home)?);
            }
            Ok(Some(program)) => failures.push(format!("a package lacks {program}")),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    crate::folder::remove_tree(&staging)?;
    bail!(
        "cannot install {} ({}); put {} on PATH or in the folder that KUBEBUILDER_ASSETS names",
        package.name(),
        failures.join("; "),
        package.programs().join(", ")
    )
}

/// Runs one step of an installation, showing what it is and how long it has taken.
fn step(what: &str, command: &mut Command) -> Result<String> {
    let spinner = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{spinner} {msg} ({elapsed})")?)
        .with_message(what.to_owned());
    if spinner.is_hidden() {
        eprintln!("{what}");
    }
    spinner.enable_steady_tick(Duration::from_millis(100));
    let output = output_of(command);
    spinner.finish();
    output
}

/// A command's output or, if it fails, its last complaint.
pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    let complaints = String::from_utf8_lossy(&output.stderr);
    let complaint = complaints
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .unwrap_or_default();
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        complaint.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Finds one of Holdfast's programs beside the testbed's own, or on `PATH`.
pub(crate) fn holdfast(program: &str) -> Result<PathBuf> {
    // A test's executable is in `deps`, below the programs. cargo also names the testbed's, but a
    // shell between the two drops that variable, whose name has a hyphen.
    let testbed = std::env::var_os("CARGO_BIN_EXE_holdfast-testbed").map(PathBuf::from);
    let own = std::env::current_exe()?;
    let deps = own.parent().filter(|folder| folder.ends_with("deps"));
    let siblings = [testbed.as_deref(), Some(&own), deps]
        .into_iter()
        .flatten()
        .map(|path| path.with_file_name(program));
    let found = siblings
        .into_iter()
        .find(|path| path.is_file())
        .or_else(|| which::which(program).ok());
    let found = found.with_context(|| {
        format!(
            "cannot find {program} beside {} or on PATH; build it with `cargo build --workspace`",
            own.display()
        )
    })?;
    Ok(std::path::absolute(found)?)
}

/// `PATH` with the administrator's folders, which an ordinary user's often lacks.
pub(crate) fn system_path() -> OsString {
    let mut path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin".into());
    path.push(":/usr/local/sbin:/usr/sbin:/sbin:/usr/bin:/bin");
    path
}

/// The library that gives one process a wrong wall clock.
pub(crate) fn libfaketime() -> Result<PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    [&multiarch, "/usr/lib64", "/usr/lib", "/usr/local/lib"]
        .iter()
        .map(|folder| Path::new(folder).join("faketime/libfaketimeMT.so.1"))
        .find(|path| path.is_file())
        .context("a wrong clock needs libfaketime; install the package of that name")
}

/// Finds a program that comes with the system's `package`.
pub(crate) fn system(program: &str, package: &str) -> Result<PathBuf> {
    let found = which::which_in(program, Some(system_path()), "/").ok();
    found.with_context(|| {
        format!("cannot find {program}; install the package {package}, or run `make setup`")
    })
}

/// The folder of the standard CNI plugins.
pub(crate) fn cni_plugins() -> Result<&'static Path> {
    ["/usr/lib/cni", "/opt/cni/bin", "/usr/libexec/cni"]
        .into_iter()
        .map(Path::new)
        .find(|folder| folder.join("bridge").is_file())
        .context("cannot find the CNI plugins; install the package containernetworking-plugins, or run `make setup`")
}

/// This machine's architecture, as releases and images name it.
pub(crate) fn go_architecture() -> Result<&'static str> {
    match std::env::consts::ARCH {
        "x86_64" => Ok("amd64"),
        "aarch64" => Ok("arm64"),
        other => bail!("the testbed runs on x86_64 and aarch64, not on {other}"),
    }
}
