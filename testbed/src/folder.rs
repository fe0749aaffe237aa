//! A testbed's folder: its layout, who is using it, and its removal.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Marks a folder as a testbed's. Whoever runs the testbed holds a shared lock on it.
const MARKER: &str = "testbed.json";
const KEEP: &str = "keep";
const FORMAT: u32 = 1;
/// All that a testbed makes in its folder. Anything else there is the user's, and stays.
const SUBFOLDERS: [&str; 5] = ["bin", "hosts", "logs", "pki", "supervisor"];
/// Hosts mount their own over these, which would hide the folder from them.
const HIDDEN_FROM_HOSTS: [&str; 4] = ["/run", "/dev/shm", "/var/lib", "/var/log"];

#[derive(Serialize, Deserialize)]
struct Marker<T> {
    version: u32,
    settings: T,
}

#[derive(Clone, Debug)]
pub(crate) struct Folder(PathBuf);

impl Folder {
    pub(crate) fn at(path: &Path) -> Result<Self> {
        Ok(Self(
            std::path::absolute(path).context("the testbed's folder needs a name")?,
        ))
    }

    /// A new folder under the user's temporary one. Those of dead testbeds are removed first.
    pub(crate) fn temporary() -> Result<Self> {
        let user = nix::unistd::geteuid().as_raw();
        let parent = std::env::temp_dir().join(format!("holdfast-testbed-{user}"));
        make_private(&parent)?;
        ensure!(
            fs::symlink_metadata(&parent)?.uid() == user,
            "{} belongs to another user; set TMPDIR to a folder of yours",
            parent.display()
        );
        for entry in fs::read_dir(&parent)?.flatten() {
            let old = Self(entry.path());
            if old.is_marked() && !old.is_kept() {
                // It may be running, or another run may be removing it.
                let _ = old.remove();
            }
        }
        Self::at(&parent.join(format!("{:08x}", fastrand::u32(..))))
    }

    /// Lays the folder out for a new testbed, and returns the lock that shows it to be in use.
    pub(crate) fn create(&self, settings: &impl Serialize) -> Result<File> {
        let shown = self.0.display();
        if self.is_marked() {
            self.remove()?;
        }
        make_private(&self.0)?;
        let real = self.0.canonicalize()?;
        if let Some(hidden) = HIDDEN_FROM_HOSTS.iter().find(|path| real.starts_with(path)) {
            let _ = fs::remove_dir(&self.0);
            bail!(
                "each host has its own {hidden}, so a testbed cannot live in {shown}; choose another folder"
            );
        }
        ensure!(
            fs::read_dir(&self.0)?.next().is_none(),
            "{shown} holds files that are not a testbed's; choose a new or empty folder"
        );
        let marker = tempfile::NamedTempFile::new_in(&self.0)
            .with_context(|| format!("cannot write to {shown}; choose a folder of yours"))?;
        marker.as_file().lock_shared()?;
        serde_json::to_writer(
            &marker,
            &Marker {
                version: FORMAT,
                settings,
            },
        )?;
        let lock = marker
            .persist_noclobber(self.0.join(MARKER))
            .with_context(|| format!("another testbed is starting in {shown}"))?;
        for name in SUBFOLDERS {
            make_private(&self.0.join(name))?;
        }
        Ok(lock)
    }

    pub(crate) fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        let shown = self.0.display();
        let marker = serde_json::from_reader::<_, Marker<T>>(self.marker()?).ok();
        let marker = marker.filter(|marker| marker.version == FORMAT).with_context(|| {
            format!("{shown}/{MARKER} is damaged or from another version; run `holdfast-testbed down --dir {shown}`")
        })?;
        Ok(marker.settings)
    }

    /// Shows the testbed to be running for as long as the file stays open.
    pub(crate) fn hold(&self) -> Result<File> {
        let marker = self.marker()?;
        marker.lock_shared()?;
        Ok(marker)
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.marker().is_ok_and(|marker| marker.try_lock().is_err())
    }

    fn marker(&self) -> Result<File> {
        let shown = self.0.display();
        match File::open(self.0.join(MARKER)) {
            Ok(marker) => Ok(marker),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!(
                    "there is no testbed in {shown}; start one with `holdfast-testbed up --dir {shown}`"
                )
            }
            Err(error) => bail!(
                "cannot open the testbed in {shown}: {error}; run this as the user who started it"
            ),
        }
    }

    pub(crate) fn is_marked(&self) -> bool {
        !matches!(self.0.join(MARKER).try_exists(), Ok(false))
    }

    /// Spares the folder when later runs clear away those of dead testbeds.
    pub(crate) fn keep(&self) {
        // With a folder that cannot be written there are no logs to lose.
        let _ = File::create(self.supervisor().join(KEEP));
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.supervisor().join(KEEP).exists()
    }

    /// Removes all that a testbed which no longer runs has left.
    pub(crate) fn remove(&self) -> Result<()> {
        let shown = self.0.display();
        let marker = self.marker()?;
        ensure!(
            marker.try_lock().is_ok(),
            "a testbed is running in {shown}; end it with `holdfast-testbed down --dir {shown}`"
        );
        crate::cgroups::release_all(self)?;
        for path in SUBFOLDERS.map(|name| self.0.join(name)) {
            remove_tree(&path)?;
        }
        fs::remove_file(self.0.join(MARKER))?;
        // This fails, as it should, if the user has put files there.
        let _ = fs::remove_dir(&self.0);
        Ok(())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// With kubeadm's nodes, the files that a release would have.
    pub(crate) fn packages(&self) -> PathBuf {
        self.supervisor().join("packages")
    }

    pub(crate) fn bin(&self) -> PathBuf {
        self.0.join("bin")
    }

    pub(crate) fn pki(&self) -> PathBuf {
        self.0.join("pki")
    }

    pub(crate) fn supervisor(&self) -> PathBuf {
        self.0.join("supervisor")
    }

    /// A host's disk, which outlasts its power cuts.
    pub(crate) fn host(&self, host: &str) -> PathBuf {
        self.0.join("hosts").join(host)
    }

    /// Whether systemd boots the host.
    pub(crate) fn is_machine(&self, host: &str) -> bool {
        self.host(host).join("machine").exists()
    }

    pub(crate) fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub(crate) fn log(&self, host: &str, process: impl std::fmt::Display) -> PathBuf {
        self.logs().join(format!("{host}.{process}.log"))
    }
}

pub(crate) fn make_private(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot make the folder {}", path.display()))
}

/// Removes a folder, if there is one.
pub(crate) fn remove_tree(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            bail!("cannot remove {}: {error}", path.display())
        }
        _ => Ok(()),
    }
}

/// Replaces a file in one step, since a running program may be reading it.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let parent = path.parent().context("a file needs a folder")?;
    make_private(parent)?;
    let file = tempfile::NamedTempFile::new_in(parent)?;
    fs::write(&file, content).with_context(|| format!("cannot write {}", path.display()))?;
    file.persist(path)?;
    Ok(())
}

pub(crate) fn write_program(path: &Path, script: &str) -> Result<()> {
    write(path, script)?;
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    Ok(fs::set_permissions(path, executable)?)
}

pub(crate) fn append(log: &Path) -> Result<File> {
    let file = File::options().create(true).append(true).open(log);
    file.with_context(|| format!("cannot open {}", log.display()))
}

/// A log's last line, which is where a program that cannot start says why.
pub(crate) fn last_line(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let line = text.lines().rfind(|line| !line.trim().is_empty());
    line.unwrap_or("it logged nothing").to_owned()
}
