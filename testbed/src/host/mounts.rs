//! The file systems that a host does not share with the machine.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};

const NONE: Option<&str> = None;

/// The kubelet sets these unless it finds them so already, and they hold for the whole machine.
const KUBELET_SYSCTLS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

/// Mounts what a power cut empties.
pub(super) fn mount_volatile() -> Result<()> {
    mount_new("proc", "/proc", None)?;
    mount_new("tmpfs", "/run", Some("mode=755"))?;
    mount_new("tmpfs", "/dev/shm", None)
}

/// Gives a real node its usual folders on its own disk, and keeps its kubelet off the machine.
pub(super) fn mount_for_containers(disk: &Path) -> Result<()> {
    for folder in ["var/lib", "var/log"] {
        fs::create_dir_all(disk.join(folder))?;
        bind(&disk.join(folder), &Path::new("/").join(folder))?;
    }
    let stand_ins = Path::new("/run/stand-ins");
    fs::create_dir(stand_ins)?;
    // The kubelet learns of a reboot from the boot ID.
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/uuid")?;
    for (name, value) in KUBELET_SYSCTLS
        .into_iter()
        .chain([("kernel/random/boot_id", &*boot_id)])
    {
        let (stand_in, real) = (
            stand_ins.join(name.replace('/', ".")),
            Path::new("/proc/sys").join(name),
        );
        if real.exists() {
            fs::write(&stand_in, value)?;
            bind(&stand_in, &real)?;
        }
    }
    Ok(mount(
        NONE,
        "/",
        NONE,
        MsFlags::MS_REC | MsFlags::MS_SHARED,
        NONE,
    )?)
}

pub(crate) fn mount_new(kind: &str, at: impl AsRef<Path>, options: Option<&str>) -> Result<()> {
    let at = at.as_ref();
    mount(Some(kind), at, Some(kind), MsFlags::MS_NOSUID, options)
        .with_context(|| format!("cannot mount {kind} on {}", at.display()))
}

fn bind(source: &Path, at: &Path) -> Result<()> {
    mount(Some(source), at, NONE, MsFlags::MS_BIND, NONE)
        .with_context(|| format!("cannot mount over {}", at.display()))
}
