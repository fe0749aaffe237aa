//! Runs a drill's shell commands on its hosts.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::{Instant, sleep, timeout_at};

use super::Stage;
use crate::CLOUD;
use crate::drill::file::{Nodes, RunMode};

const RETRY: Duration = Duration::from_secs(1);
/// How much of a failed command's output, from its end, explains the failure.
const EXCERPT: usize = 500;

impl Stage<'_> {
    /// Returns what the command reported on each host.
    pub(super) async fn run(
        &self,
        nodes: Option<&Nodes>,
        script: &str,
        mode: RunMode,
        time_limit: Duration,
    ) -> Result<Vec<String>> {
        let hosts = match nodes {
            Some(nodes) => self.hosts(&self.resolve(nodes)?),
            None => vec![CLOUD.to_owned()],
        };
        let deadline = Instant::now() + time_limit;
        let mut reports = Vec::new();
        for host in hosts {
            let output = self.run_on(&host, script, mode, deadline).await?;
            if mode == RunMode::Reported {
                let line = output.trim().lines().next();
                reports.push(
                    line.with_context(|| format!("the command printed nothing on {host}"))?
                        .to_owned(),
                );
            }
        }
        Ok(reports)
    }

    async fn run_on(
        &self,
        host: &str,
        script: &str,
        mode: RunMode,
        deadline: Instant,
    ) -> Result<String> {
        loop {
            let mut command = self.cluster.command(host, "sh");
            command
                .args(["-ec", script])
                .env("NAMESPACE", self.names.namespace())
                .env("NODE", host);
            let output = timeout_at(deadline, command.output()).await;
            let output = output.with_context(|| format!("the command did not end on {host}"))??;
            if output.status.success() {
                return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
            }
            let said = [output.stdout, output.stderr].concat();
            let said = String::from_utf8_lossy(&said[said.len().saturating_sub(EXCERPT)..]);
            // The last try needs time to fail in its own words.
            let again = mode == RunMode::UntilItSucceeds && Instant::now() + 10 * RETRY < deadline;
            ensure!(again, "on {host}, {}: {}", output.status, said.trim());
            sleep(RETRY).await;
        }
    }
}
