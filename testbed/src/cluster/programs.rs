//! Which build of Holdfast's programs each host runs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Cluster;
use crate::{CLOUD, folder, tools};

impl Cluster {
    /// Has a host take Holdfast's programs from `folder`, or with `None` from this build. As after
    /// a package upgrade, a process that runs goes on until it is restarted. The host may be one
    /// that is yet to be added.
    pub fn use_programs(&self, host: &str, folder: Option<&Path>) -> Result<()> {
        let names: &[&str] = match host {
            CLOUD => &["holdfast-ctrl"],
            _ => &["holdfast-hub", "holdfast-ipam"],
        };
        for name in names {
            let program = match folder {
                Some(folder) => std::path::absolute(folder.join(name))?,
                None => self.program(name, tools::holdfast)?,
            };
            ensure!(program.is_file(), "there is no {}", program.display());
            replace_link(&self.link_to_program(host, name), &program)?;
        }
        Ok(())
    }

    /// The path by which a host starts one of Holdfast's programs, whichever build that is then.
    pub(crate) fn program_on(&self, host: &str, name: &str) -> Result<PathBuf> {
        let link = self.link_to_program(host, name);
        if !link.exists() {
            replace_link(&link, &self.program(name, tools::holdfast)?)?;
        }
        Ok(link)
    }

    fn link_to_program(&self, host: &str, name: &str) -> PathBuf {
        let links = self.0.folder.supervisor().join("programs");
        links.join(host).join(name)
    }
}

/// In one step, since the host may be starting the program.
fn replace_link(link: &Path, program: &Path) -> Result<()> {
    let parent = link.parent().context("a link needs a folder")?;
    folder::make_private(parent)?;
    let made = |path: &Path| std::os::unix::fs::symlink(program, path);
    let fresh = tempfile::Builder::new().make_in(parent, made)?;
    Ok(fresh.persist(link)?)
}
