//! The command line, as an operator uses it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use holdfast_testbed::wait;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, geteuid};
use tempfile::TempDir;
use tokio::process::{Child, Command};

const TESTBED: &str = env!("CARGO_BIN_EXE_holdfast-testbed");
const WAIT_TIMEOUT: Duration = Duration::from_secs(180);
const NOBODY: u32 = 65534;

/// A folder for a testbed, which is taken down however the test ends.
struct Bench {
    root: TempDir,
    /// Holds copies of all programs, for a user who is not root.
    unprivileged: Option<PathBuf>,
}

impl Bench {
    fn new() -> Result<Self> {
        Ok(Self {
            root: tempfile::tempdir()?,
            unprivileged: None,
        })
    }

    /// A bench for an ordinary user, with the programs that `running` has found.
    fn unprivileged(running: &Self) -> Result<Self> {
        let mut bench = Self::new()?;
        let programs = bench.root.path().join("programs");
        fs::create_dir(&programs)?;
        for link in fs::read_dir(running.dir().join("bin"))? {
            let link = link?;
            fs::copy(link.path(), programs.join(link.file_name()))?;
        }
        fs::set_permissions(bench.root.path(), Permissions::from_mode(0o777))?;
        bench.unprivileged = Some(programs);
        Ok(bench)
    }

    /// It is deeper than the path of a Unix socket may be, and has a space in it.
    fn dir(&self) -> PathBuf {
        self.root
            .path()
            .join(format!("a testbed{}", "-deep".repeat(20)))
    }

    fn command(&self, verb: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(TESTBED);
        if let Some(programs) = &self.unprivileged {
            command = Command::new(programs.join("holdfast-testbed"));
            command
                .env_clear()
                .env("PATH", "/usr/bin:/bin")
                .env("KUBEBUILDER_ASSETS", programs)
                .current_dir("/");
            if geteuid().is_root() {
                command.uid(NOBODY).gid(NOBODY);
            }
        }
        command
            .args([verb, "--dir"])
            .arg(self.dir())
            .args(arguments)
            .kill_on_drop(true);
        command
    }

    async fn run(&self, verb: &str, arguments: &[&str]) -> Result<String> {
        let output = self.command(verb, arguments).output().await?;
        ensure!(
            output.status.success(),
            "{verb} {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    }

    async fn refuses(&self, verb: &str, arguments: &[&str], cause: &str) -> Result<()> {
        check_refusal(&self.command(verb, arguments).output().await?, cause)
    }

    async fn until_printed(&self, host: &str, script: &str, expected: &str) -> Result<()> {
        wait::until(
            &format!("`{script}` on {host} to print {expected:?}"),
            WAIT_TIMEOUT,
            || async {
                let printed = self.run("exec", &[host, "--", "sh", "-c", script]).await?;
                ensure!(printed.trim() == expected, "it printed {printed:?}");
                Ok(Some(()))
            },
        )
        .await
    }

    async fn until_ready_is(&self, node: &str, status: &str) -> Result<()> {
        let script = format!(
            r#"kubectl get node {node} -o 'jsonpath={{.status.conditions[?(@.type=="Ready")].status}}'"#
        );
        self.until_printed("cloud", &script, status).await
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let _ = self.command("down", &[]).as_std_mut().output();
    }
}

/// A refusal is one line, the last, and exit code 1.
fn check_refusal(output: &Output, cause: &str) -> Result<()> {
    let printed = String::from_utf8_lossy(&output.stderr);
    let last = printed.lines().last().unwrap_or_default();
    ensure!(
        output.status.code() == Some(1) && last.starts_with("error: ") && last.contains(cause),
        "no {cause:?} in: {printed}"
    );
    Ok(())
}

/// The processes whose command line has all of `words`.
fn processes(words: &[&str]) -> Result<Vec<Pid>> {
    let matching = fs::read_dir("/proc")?.flatten().filter_map(|entry| {
        let line = fs::read_to_string(entry.path().join("cmdline")).ok()?;
        let pid = entry.file_name().to_str()?.parse().ok()?;
        words
            .iter()
            .all(|word| line.contains(word))
            .then_some(Pid::from_raw(pid))
    });
    Ok(matching.collect())
}

/// A dying process loses its command line a moment before its lock on the testbed's folder.
async fn until_dead(testbed: &Path) -> Result<()> {
    wait::until("every process to end", WAIT_TIMEOUT, || async {
        fs::File::open(testbed.join("testbed.json"))?.try_lock()?;
        Ok(processes(&[&testbed.to_string_lossy()])?
            .is_empty()
            .then_some(()))
    })
    .await
}

/// Starts a command in a process group of its own, as a shell does, and lets it get well under way.
async fn under_way(mut command: Command, folder: &Path) -> Result<(Child, Pid)> {
    let child = command
        .process_group(0)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let pid = Pid::from_raw(child.id().context("it has ended")?.try_into()?);
    wait::until("the API server to start", WAIT_TIMEOUT, || async {
        Ok(processes(&[&folder.to_string_lossy(), "kube-apiserver"])?.pop())
    })
    .await?;
    Ok((child, pid))
}

#[tokio::test]
async fn two_testbeds_run_side_by_side_and_one_needs_no_root() -> Result<()> {
    let first = Bench::new()?;
    first.run("up", &["--nodes", "2"]).await?;
    first.refuses("up", &[], "a testbed is running in").await?;
    first
        .refuses(
            "kill",
            &["edge-1", "edge-9"],
            r#"no node named "edge-9"; this testbed has: edge-1, edge-2"#,
        )
        .await?;
    first
        .refuses(
            "exec",
            &["edge-1", "--", "no-such-program"],
            "cannot run no-such-program",
        )
        .await?;
    let exit = first
        .command("exec", &["edge-1", "--", "sh", "-c", "exit 7"])
        .status()
        .await?;
    assert_eq!(exit.code(), Some(7));
    first
        .until_printed("cloud", "ip route show default", "")
        .await?;
    let server = "kubectl config view -o jsonpath={.clusters[0].cluster.server}";
    first
        .until_printed("edge-1", server, "https://127.0.0.1:10261")
        .await?;
    first
        .until_printed(
            "edge-1",
            "kubectl auth whoami -o jsonpath={.status.userInfo.username}",
            "system:node:edge-1",
        )
        .await?;

    let second = Bench::unprivileged(&first)?;
    second.run("up", &["--nodes", "1"]).await?;
    second
        .refuses("up", &["--real", "1"], "real nodes need root")
        .await?;
    second
        .until_printed("cloud", "kubectl get nodes -o name", "node/edge-1")
        .await?;

    first.run("cut", &["edge-2"]).await?;
    second.run("kill", &["edge-1"]).await?;
    second
        .refuses("exec", &["edge-1", "--", "true"], "edge-1 is powered off")
        .await?;
    let delegate = r"kubectl -n kube-node-lease get lease edge-2 -o 'jsonpath={.metadata.annotations.holdfast\.dev/delegated-by}'";
    first.until_printed("cloud", delegate, "edge-1").await?;
    first.until_ready_is("edge-2", "Unknown").await?;
    second.until_ready_is("edge-1", "Unknown").await?;
    first.until_ready_is("edge-1", "True").await?;
    first.run("heal", &["edge-2"]).await?;
    second.run("reboot", &["edge-1"]).await?;
    first.until_ready_is("edge-2", "True").await?;
    second.until_ready_is("edge-1", "True").await?;

    second.run("down", &[]).await?;
    assert_eq!(processes(&[&second.dir().to_string_lossy()])?, []);
    assert!(!second.dir().exists());

    for supervisor in processes(&[&first.dir().to_string_lossy(), "isolate"])? {
        kill(supervisor, Signal::SIGKILL)?;
    }
    until_dead(&first.dir()).await?;
    first.refuses("cut", &["edge-1"], "is not running").await?;
    fs::write(first.dir().join("notes"), "mine")?;
    first.run("down", &[]).await?;
    let left: Vec<_> = fs::read_dir(first.dir())?
        .flatten()
        .map(|entry| entry.file_name())
        .collect();
    assert_eq!(left, ["notes"]);
    Ok(())
}

#[tokio::test]
async fn a_killed_up_leaves_only_a_folder_and_an_interrupted_one_nothing() -> Result<()> {
    let bench = Bench::new()?;
    let (mut up, _) = under_way(bench.command("up", &[]), &bench.dir()).await?;
    up.kill().await?;
    until_dead(&bench.dir()).await?;

    let (mut up, group) = under_way(bench.command("up", &[]), &bench.dir()).await?;
    killpg(group, Signal::SIGINT)?;
    assert_eq!(up.wait().await?.code(), Some(130));
    assert_eq!(processes(&[&bench.dir().to_string_lossy()])?, []);
    assert!(!bench.dir().exists());
    Ok(())
}

#[tokio::test]
async fn the_next_run_removes_the_folder_of_a_killed_drill() -> Result<()> {
    let temporary = tempfile::tempdir()?;
    for _ in 0..2 {
        let mut drill = Command::new(TESTBED);
        drill
            .args(["drill", "baseline"])
            .env("TMPDIR", temporary.path())
            .env_remove("HOLDFAST_TESTBED_KEEP");
        let (mut drill, _) = under_way(drill, temporary.path()).await?;
        drill.kill().await?;
        let parent = temporary
            .path()
            .join(format!("holdfast-testbed-{}", geteuid()));
        let folders: Vec<_> = fs::read_dir(parent)?.flatten().collect();
        assert_eq!(folders.len(), 1);
        until_dead(&folders[0].path()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_folder_of_the_users_is_left_alone() -> Result<()> {
    let bench = Bench::new()?;
    bench
        .refuses("cut", &["edge-1"], "there is no testbed in")
        .await?;
    bench
        .refuses(
            "up",
            &["--nodes", "1", "--real", "2"],
            "--real 2 is more than --nodes 1",
        )
        .await?;
    fs::create_dir_all(bench.dir().join("logs"))?;
    bench
        .refuses("up", &[], "holds files that are not a testbed's")
        .await?;
    bench.run("down", &[]).await?;
    assert!(bench.dir().join("logs").exists());
    Ok(())
}

#[tokio::test]
async fn without_namespaces_it_says_what_to_do() -> Result<()> {
    let bench = Bench::new()?;
    // The limit holds only inside this new user namespace.
    let script = r#"echo 0 >/proc/sys/user/max_net_namespaces && exec "$0" up --dir "$1""#;
    let mut command = Command::new("unshare");
    command
        .args(["--map-root-user", "sh", "-c", script, TESTBED])
        .arg(bench.dir());
    check_refusal(&command.output().await?, "run the testbed as root")?;
    assert!(!bench.dir().exists());
    Ok(())
}
