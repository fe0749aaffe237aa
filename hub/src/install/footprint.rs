//! All that an installation adds. It is written down first, so it can be undone from any point.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::Error;
use crate::{small_file, state_file};

const RECORD: &str = "/etc/holdfast/installed";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Addition {
    pub(super) path: PathBuf,
    pub(super) content: String,
    /// It may hold a password, and is neither shown nor readable by others.
    #[serde(default)]
    pub(super) is_private: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Footprint {
    /// What the kubelet used before.
    pub(super) kubeconfig: PathBuf,
    pub(super) is_complete: bool,
    for_hub: Vec<Addition>,
    for_kubelet: Addition,
    /// New folders, parents first. They go only if nothing else has come into them.
    folders: BTreeSet<PathBuf>,
    /// New folders that go with all that they hold.
    state_dirs: Vec<PathBuf>,
}

impl Footprint {
    pub(super) fn new(
        kubeconfig: PathBuf,
        for_hub: Vec<Addition>,
        for_kubelet: Addition,
        mut state_dirs: Vec<PathBuf>,
    ) -> Result<Self, Error> {
        state_dirs.retain(|folder| is_free(folder));
        let files = for_hub.iter().chain([&for_kubelet]).map(|file| &*file.path);
        if let Some(taken) = files.clone().find(|path| !is_free(path)) {
            return Err(Error::Unfit(format!(
                "{} exists already; move it away",
                taken.display()
            )));
        }
        let folders = (files.chain([Path::new(RECORD)]))
            .chain(state_dirs.iter().map(PathBuf::as_path))
            .flat_map(|path| path.ancestors().skip(1))
            .filter(|folder| is_free(folder))
            .map(Path::to_owned)
            .collect();
        Ok(Self {
            kubeconfig,
            is_complete: false,
            for_hub,
            for_kubelet,
            folders,
            state_dirs,
        })
    }

    pub(super) fn load() -> Result<Option<Self>, Error> {
        Ok(state_file::load(Path::new(RECORD), FORMAT)?)
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Addition> {
        self.for_hub.iter().chain([&self.for_kubelet])
    }

    /// Adds all but the kubelet's drop-in.
    pub(super) fn begin(&self) -> Result<(), Error> {
        let create = |folder: &PathBuf, mode| {
            let made = DirBuilder::new().mode(mode).create(folder);
            made.map_err(Error::file(folder))
        };
        self.folders.iter().try_for_each(|new| create(new, 0o755))?;
        state_file::store(Path::new(RECORD), FORMAT, self)?;
        self.state_dirs
            .iter()
            .try_for_each(|new| create(new, 0o700))?;
        self.for_hub.iter().try_for_each(Addition::write)
    }

    pub(super) fn redirect_kubelet(&self) -> Result<(), Error> {
        self.for_kubelet.write()
    }

    pub(super) fn complete(&mut self) -> Result<(), Error> {
        self.is_complete = true;
        Ok(state_file::store(Path::new(RECORD), FORMAT, self)?)
    }

    /// Removes the kubelet's drop-in, and says whether it was there.
    pub(super) fn release_kubelet(&self) -> Result<bool, Error> {
        let path = &self.for_kubelet.path;
        let was_there = !is_free(path);
        removed(path, fs::remove_file(path)).map(|()| was_there)
    }

    /// Removes the rest, but for files that the operator has edited since.
    pub(super) fn erase(&self) -> Result<(), Error> {
        for file in self.for_hub.iter().filter(|file| !file.is_edited()) {
            removed(&file.path, fs::remove_file(&file.path))?;
        }
        for folder in &self.state_dirs {
            removed(folder, fs::remove_dir_all(folder))?;
        }
        removed(Path::new(RECORD), fs::remove_file(RECORD))?;
        (self.folders.iter().rev()).try_for_each(|folder| removed(folder, fs::remove_dir(folder)))
    }

    pub(super) fn describe_removal(&self) -> String {
        let mut text = format!(
            "The changes:\n  remove {}\n  restart the kubelet with {}; pods keep running\n  stop the hub\n",
            self.for_kubelet.path.display(),
            self.kubeconfig.display(),
        );
        for file in &self.for_hub {
            let verb = if file.is_edited() {
                "keep the edited"
            } else {
                "remove"
            };
            text += &format!("  {verb} {}\n", file.path.display());
        }
        for folder in &self.state_dirs {
            text += &format!("  remove {}\n", folder.display());
        }
        text
    }
}

impl Addition {
    fn write(&self) -> Result<(), Error> {
        let mode = if self.is_private { 0o600 } else { 0o644 };
        state_file::replace(&self.path, self.content.as_bytes())
            .and_then(|()| fs::set_permissions(&self.path, Permissions::from_mode(mode)))
            .map_err(Error::file(&self.path))
    }

    fn is_edited(&self) -> bool {
        match small_file::read(&self.path) {
            Ok(now) => now != self.content.as_bytes(),
            Err(cause) => matches!(
                cause.kind(),
                ErrorKind::FileTooLarge | ErrorKind::InvalidInput
            ),
        }
    }
}

fn is_free(path: &Path) -> bool {
    path.symlink_metadata().is_err()
}

fn removed(path: &Path, outcome: io::Result<()>) -> Result<(), Error> {
    match outcome {
        Err(cause)
            if matches!(
                cause.kind(),
                ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty
            ) =>
        {
            Ok(())
        }
        outcome => outcome.map_err(Error::file(path)),
    }
}
