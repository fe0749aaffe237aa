//! Starting the supervisor and the hosts in namespaces of their own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;
use nix::unistd::{getegid, geteuid};

use crate::folder::{self, Folder};

const ISOLATION: CloneFlags = CloneFlags::CLONE_NEWNET
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWPID);
const REMEDY: &str = "run the testbed as root, in a privileged container if you are in one, or allow \
    user namespaces: `sudo sysctl user.max_user_namespaces=15000`, and on Ubuntu \
    `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`";
/// Of the caller's environment, hosts get only these: a proxy setting, say, would mislead them.
const INHERITED: [&str; 3] = ["RUST_LOG", "RUST_BACKTRACE", "HOLDFAST_LOG"];

/// Starts a testbed's supervisor, which ends when the returned pipe is closed.
pub(crate) fn spawn(program: &Path, folder: &Folder) -> Result<ChildStdin> {
    let log = folder.logs().join("supervisor.log");
    let mut child = Command::new(program)
        .args(["internal", "isolate"])
        .arg(folder.path())
        .env_clear()
        .envs(
            INHERITED
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        )
        .env("PATH", crate::tools::system_path())
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(folder::append(&log)?)
        .spawn()
        .with_context(|| format!("cannot run {}", program.display()))?;
    if !reports_ready(&mut child)? {
        bail!("{}", folder::last_line(&log).trim_start_matches("error: "));
    }
    let lifeline = child
        .stdin
        .take()
        .context("the supervisor has no standard input")?;
    std::thread::spawn(move || child.wait());
    Ok(lifeline)
}

/// Makes the supervisor's namespaces and runs it in them. The process must have a single thread.
pub(crate) fn isolate(folder: &Folder) -> Result<()> {
    let _running = folder.hold()?;
    // The terminal's signals are for the owner, which then ends the testbed in good order.
    nix::unistd::setsid()?;
    enter_namespaces().map_err(|error| anyhow!("cannot make namespaces: {error}; {REMEDY}"))?;
    internal("supervise", folder).status()?;
    crate::cgroups::release_all(folder)
}

fn enter_namespaces() -> std::io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    if !user.is_root() {
        unshare(CloneFlags::CLONE_NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("0 {group} 1"))?;
    }
    unshare(ISOLATION)?;
    let private = MsFlags::MS_REC | MsFlags::MS_PRIVATE;
    Ok(mount(
        None::<&str>,
        "/",
        None::<&str>,
        private,
        None::<&str>,
    )?)
}

/// The supervisor's first steps in its namespaces.
pub(super) fn settle() -> Result<()> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    crate::host::mount_new("proc", "/proc", None).map_err(|error| anyhow!("{error:#}; {REMEDY}"))
}

/// Starts a host's init.
pub(super) fn boot(folder: &Folder, host: &str, real: bool) -> Result<Child> {
    let mut command = internal("init", folder);
    command
        .arg(host)
        .args(real.then_some("--real"))
        .stdin(Stdio::null())
        .stdout(Stdio::piped());
    let mut init = super::ip::on_own_thread(|| {
        unshare(ISOLATION | CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWIPC)?;
        Ok(command.spawn()?)
    })?;
    if !reports_ready(&mut init)? {
        bail!(
            "{host} did not boot: {}",
            folder::last_line(&folder.logs().join("supervisor.log"))
        );
    }
    Ok(init)
}

/// Runs this very program, even if a build has replaced its file since.
fn internal(verb: &str, folder: &Folder) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("holdfast-testbed")
        .args(["internal", verb])
        .arg(folder.path());
    command
}

/// Waits for the child's first line, or for its end.
fn reports_ready(child: &mut Child) -> Result<bool> {
    let output = child
        .stdout
        .take()
        .context("the child has no standard output")?;
    let ready = BufReader::new(output).read_line(&mut String::new())? > 0;
    if !ready {
        child.wait()?;
    }
    Ok(ready)
}
