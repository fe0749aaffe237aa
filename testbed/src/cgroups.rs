//! A real node's cgroups. They are the one thing of a host that the kernel does not remove when the
//! host ends, so each is written down before it is made.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::mount::{MntFlags, umount2};
use nix::sched::{CloneFlags, unshare};

use crate::folder::{self, Folder};
use crate::host::mount_new;

const ROOT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "holdfast-testbed-";
const RECORD: &str = "cgroups";
const REMOVAL_TRIES: u32 = 100;
const REMOVAL_PAUSE: Duration = Duration::from_millis(100);

/// One mounted cgroup hierarchy.
#[derive(Debug, PartialEq)]
struct Hierarchy {
    mount: PathBuf,
    /// The controllers of a version 1 hierarchy; none for version 2.
    controllers: Option<String>,
    /// The cgroup under which the host's is made.
    parent: PathBuf,
}

/// Moves the calling process into new cgroups, and makes them look like the machine's root ones.
pub(crate) fn confine(folder: &Folder, host: &str) -> Result<()> {
    let hierarchies = hierarchies(
        &fs::read_to_string("/proc/self/mountinfo")?,
        &fs::read_to_string("/proc/self/cgroup")?,
    );
    let name = format!("{PREFIX}{host}-{:08x}", fastrand::u32(..));
    let own: Vec<PathBuf> = hierarchies
        .iter()
        .map(|hierarchy| hierarchy.parent.join(&name))
        .collect();
    folder::write(&record(folder, host), serde_json::to_vec(&own)?)?;
    for (hierarchy, cgroup) in hierarchies.iter().zip(&own) {
        enter(&hierarchy.parent, cgroup).with_context(|| {
            format!(
                "cannot make the cgroup {}; real nodes need root and a writable {ROOT}",
                cgroup.display()
            )
        })?;
    }
    unshare(CloneFlags::CLONE_NEWCGROUP)?;
    umount2(ROOT, MntFlags::MNT_DETACH)?;
    mount_new("tmpfs", ROOT, Some("mode=755"))?;
    for Hierarchy {
        mount, controllers, ..
    } in &hierarchies
    {
        fs::create_dir_all(mount)?;
        match controllers {
            Some(controllers) => mount_new("cgroup", mount, Some(controllers))?,
            // systemd arranges its own.
            None if folder.is_machine(host) => mount_new("cgroup2", mount, None)?,
            None => mount_unified(mount)?,
        }
    }
    Ok(())
}

fn enter(parent: &Path, cgroup: &Path) -> std::io::Result<()> {
    fs::create_dir(cgroup)?;
    // A version 1 cpuset starts with no processors, and takes no process until it has some.
    for file in ["cpuset.cpus", "cpuset.mems"] {
        if let (Ok(inherited), true) = (fs::read(parent.join(file)), cgroup.join(file).exists()) {
            fs::write(cgroup.join(file), inherited)?;
        }
    }
    fs::write(cgroup.join("cgroup.procs"), "0")
}

/// In version 2, a cgroup that hands controllers to its children can hold no process itself.
fn mount_unified(at: &Path) -> Result<()> {
    mount_new("cgroup2", at, None)?;
    enter(at, &at.join("init"))?;
    for controller in fs::read_to_string(at.join("cgroup.controllers"))?.split_whitespace() {
        fs::write(at.join("cgroup.subtree_control"), format!("+{controller}"))?;
    }
    Ok(())
}

/// The host stays under the limits of the caller's cgroup where it can. With version 2 alone it
/// cannot: that cgroup holds processes, and so has no controllers to hand down.
fn hierarchies(mountinfo: &str, membership: &str) -> Vec<Hierarchy> {
    let parse = |line: &str| {
        let (mounted, source) = line.split_once(" - ")?;
        let mut mounted = mounted.split(' ').skip(3);
        let (root, mount) = (mounted.next()?, PathBuf::from(mounted.next()?));
        let [kind, _, options] = source.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let (controllers, own) = membership.lines().find_map(|line| {
            let (controllers, own) = line.split_once(':')?.1.split_once(':')?;
            let matches = match kind {
                "cgroup2" => controllers.is_empty(),
                "cgroup" => controllers
                    .split(',')
                    .all(|name| options.split(',').any(|option| option == name)),
                _ => false,
            };
            matches.then_some((controllers, Path::new(own)))
        })?;
        let parent = match own.strip_prefix(root) {
            Ok(own) if mount != Path::new(ROOT) => mount.join(own),
            _ => mount.clone(),
        };
        let controllers = (kind == "cgroup").then(|| controllers.to_owned());
        mount.starts_with(ROOT).then_some(Hierarchy {
            mount,
            controllers,
            parent,
        })
    };
    mountinfo.lines().filter_map(parse).collect()
}

fn record(folder: &Folder, host: &str) -> PathBuf {
    folder.supervisor().join(format!("{host}.{RECORD}"))
}

/// Removes the cgroups of a host that is powered off, if it has any.
pub(crate) fn release(folder: &Folder, host: &str) -> Result<()> {
    release_recorded(&record(folder, host))
}

/// Removes the cgroups of a testbed that has ended.
pub(crate) fn release_all(folder: &Folder) -> Result<()> {
    let files = fs::read_dir(folder.supervisor())
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    files
        .filter(|file| {
            file.extension()
                .is_some_and(|extension| extension == RECORD)
        })
        .try_for_each(|file| release_recorded(&file))
}

fn release_recorded(record: &Path) -> Result<()> {
    let Ok(text) = fs::read(record) else {
        return Ok(());
    };
    let cgroups: Vec<PathBuf> = serde_json::from_slice(&text).unwrap_or_default();
    let is_ours = |cgroup: &&PathBuf| {
        cgroup.starts_with(ROOT)
            && cgroup
                .file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
    };
    for cgroup in cgroups.iter().filter(is_ours) {
        // The last processes may still be on their way out.
        let mut tries = 0;
        while let Err(error) = remove(cgroup) {
            tries += 1;
            if error.kind() != ErrorKind::ResourceBusy || tries == REMOVAL_TRIES {
                bail!("cannot remove the cgroup {}: {error}", cgroup.display());
            }
            std::thread::sleep(REMOVAL_PAUSE);
        }
    }
    Ok(fs::remove_file(record)?)
}

fn remove(cgroup: &Path) -> std::io::Result<()> {
    if !cgroup.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(cgroup)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove(&entry.path())?;
        }
    }
    fs::remove_dir(cgroup)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hierarchy(mount: &str, controllers: Option<&str>, parent: &str) -> Hierarchy {
        Hierarchy {
            mount: mount.into(),
            controllers: controllers.map(Into::into),
            parent: parent.into(),
        }
    }

    #[test]
    fn with_version_2_alone_the_parent_is_the_root() {
        let mounts =
            "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate";
        let found = hierarchies(mounts, "0::/user.slice/session-1.scope\n");
        assert_eq!(found, [hierarchy(ROOT, None, ROOT)]);
    }

    #[test]
    fn with_version_1_the_parent_is_the_callers_cgroup() {
        let mounts = "\
            36 27 0:32 / /sys/fs/cgroup rw - tmpfs tmpfs rw,mode=755\n\
            37 36 0:33 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
            38 36 0:34 /box /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
            39 36 0:35 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw";
        let found = hierarchies(mounts, "2:memory:/box/job\n1:cpu,cpuacct:/job\n0::/\n");
        assert_eq!(
            found,
            [
                hierarchy(
                    "/sys/fs/cgroup/cpu,cpuacct",
                    Some("cpu,cpuacct"),
                    "/sys/fs/cgroup/cpu,cpuacct/job"
                ),
                hierarchy(
                    "/sys/fs/cgroup/memory",
                    Some("memory"),
                    "/sys/fs/cgroup/memory/job"
                ),
                hierarchy("/sys/fs/cgroup/unified", None, "/sys/fs/cgroup/unified"),
            ]
        );
    }
}
