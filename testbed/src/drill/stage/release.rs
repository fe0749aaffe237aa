//! Switches hosts between this build's programs and those of an earlier release.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{STEP_TIMEOUT, Stage};
use crate::CLOUD;
use crate::drill::file::{Action, Agent, Component, Nodes, RunMode, Verb};

const VARIABLE: &str = "HOLDFAST_TESTBED_RELEASE";

fn release_folder() -> Result<PathBuf> {
    let folder = std::env::var_os(VARIABLE).filter(|folder| !folder.is_empty());
    let folder = folder.with_context(|| {
        format!(
            "set {VARIABLE} to a folder with an earlier release's programs, as `make long` does"
        )
    })?;
    Ok(folder.into())
}

impl Stage<'_> {
    /// For a node that has not started yet.
    pub(super) fn install_release(&self, node: &str) -> Result<()> {
        let host = self.names.on_cluster(node);
        self.cluster.use_programs(&host, Some(&release_folder()?))
    }

    /// Restarts the nodes' hubs, or else the controller, from the release or from this build.
    pub(super) async fn switch(&self, nodes: Option<&Nodes>, to_release: bool) -> Result<()> {
        let folder = to_release.then(release_folder).transpose()?;
        let resolved = nodes.map(|nodes| self.resolve(nodes)).transpose()?;
        let (hosts, program) = match &resolved {
            Some(nodes) => (self.hosts(nodes), "holdfast-hub"),
            None => (vec![CLOUD.to_owned()], "holdfast-ctrl"),
        };
        let mut link = PathBuf::new();
        for host in &hosts {
            self.cluster.use_programs(host, folder.as_deref())?;
            link = self.cluster.program_on(host, program)?;
        }
        let wanted = shlex::try_quote(link.to_str().context("the path is not UTF-8")?)?;
        // `-ef` compares the files themselves, so two names for one build are found out.
        let runs_it = format!(
            "for exe in /proc/[0-9]*/exe; do test $exe -ef {wanted} && echo $exe; done | grep ."
        );
        let runs_another =
            format!("if {runs_it}; then echo it runs that program already; exit 1; fi");
        self.run(nodes, &runs_another, RunMode::Once, STEP_TIMEOUT)
            .await?;
        match &resolved {
            Some(nodes) => {
                let restart = Action::Signal(Verb::Restart, Agent::Hub);
                self.act(&restart, nodes).await?;
            }
            None => self.signal_cloud(Verb::Restart, Component::Ctrl).await?,
        }
        self.run(nodes, &runs_it, RunMode::UntilItSucceeds, STEP_TIMEOUT)
            .await
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use crate::drill::file::Drill;

    #[test]
    fn the_long_drill_parses() {
        let text = include_bytes!("../../../drills/long/upgrade.yaml");
        assert!(Drill::parse("upgrade", text).unwrap().release);
    }
}
