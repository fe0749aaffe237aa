//! The hub as an operator meets it: its packages, its commands and its metrics.

mod distributions;
mod gates;
mod lifecycle;
mod machine;
mod monitoring;
mod seeing;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use holdfast_testbed::{Cluster, Options, wait};
use tokio::process::Command;
use tokio::sync::OnceCell;

const WAIT_TIMEOUT: Duration = Duration::from_secs(180);

async fn cluster() -> Result<&'static Cluster> {
    static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
    let options = Options {
        controllers: 1,
        ..Options::default()
    };
    CLUSTER.get_or_try_init(|| Cluster::start(options)).await
}

fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// Somewhere to type commands.
trait Shell {
    /// `sh`, before its arguments.
    fn sh(&self) -> Command;

    /// Whether the script succeeded, and all that it printed.
    async fn attempt(&self, script: &str) -> Result<(bool, String)> {
        let script = format!("exec 2>&1\n{script}");
        let output =
            tokio::time::timeout(WAIT_TIMEOUT, self.sh().args(["-ec", &script]).output()).await;
        let output = output.with_context(|| format!("`{script}` hangs"))??;
        let printed = [output.stdout, output.stderr].concat();
        Ok((output.status.success(), String::from_utf8(printed)?))
    }

    async fn run(&self, script: &str) -> Result<String> {
        let (succeeded, printed) = self.attempt(script).await?;
        ensure!(succeeded, "`{script}` failed:\n{printed}");
        Ok(printed)
    }

    /// The script must fail, and say `why`.
    async fn refused(&self, script: &str, why: &str) -> Result<String> {
        let (succeeded, printed) = self.attempt(script).await?;
        ensure!(
            !succeeded && printed.contains(why),
            "`{script}` should fail with {why:?}:\n{printed}"
        );
        Ok(printed)
    }

    /// Repeats the script until it prints `wanted`, where any run of blanks counts as one space.
    async fn until(&self, script: &str, wanted: &str) -> Result<String> {
        let what = format!("`{script}` to print {wanted:?}");
        wait::until(&what, WAIT_TIMEOUT, || async {
            let (_, printed) = self.attempt(script).await?;
            let words: Vec<&str> = printed.split_whitespace().collect();
            ensure!(words.join(" ").contains(wanted), "it prints:\n{printed}");
            Ok(Some(printed))
        })
        .await
    }
}

impl Shell for (&Cluster, &str) {
    fn sh(&self) -> Command {
        self.0.command(self.1, "sh")
    }
}
