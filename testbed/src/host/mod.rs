//! A host's init: PID 1 of its namespaces, which runs its processes. Its death is a power cut.

mod enter;
mod mounts;
mod relay;
mod services;
mod units;

use std::fs::File;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};

pub(crate) use enter::run_inside;
pub(crate) use mounts::mount_new;
pub(crate) use services::Service;
pub use services::{Process, ProcessStatus};
pub(crate) use units::unit_of;

use crate::control::{self, Reply};
use crate::folder::Folder;
use services::Services;

const MACHINE: &str = include_str!("../../assets/machine.sh");
const TEND_INTERVAL: Duration = Duration::from_millis(200);
/// In the order in which to enter them: the user namespace gives the right to enter the others.
const NAMESPACES: [&str; 6] = ["user", "net", "uts", "ipc", "pid", "mnt"];

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Says how to run a process from now on, and starts it unless it is running.
    Run(Process, Service),
    /// Says how to run a process from now on, and restarts it unless it was killed.
    Replace(Process, Service),
    Start(Process),
    Kill(Process),
    Freeze(Process),
    Thaw(Process),
    Status(Process),
    /// Asks for a TCP socket of this host, in the family of the address.
    Socket(SocketAddr),
    Namespaces,
    /// Passes each connection to the first backend that accepts it, as a Service does.
    Relay {
        listen: SocketAddr,
        backends: Vec<SocketAddr>,
    },
}

/// Runs in new namespaces, and writes a line to standard output once it takes calls.
pub(crate) fn init(folder: Folder, name: String, real: bool) -> Result<()> {
    nix::unistd::sethostname(&name)?;
    mounts::mount_volatile()?;
    if real {
        crate::cgroups::confine(&folder, &name)?;
        mounts::mount_for_containers(&folder.host(&name))?;
    }
    // A new network namespace inherits these from the machine.
    std::fs::write(
        "/proc/sys/net/ipv4/ip_forward",
        if real { "1" } else { "0" },
    )?;
    for links in ["all", "default"] {
        std::fs::write(format!("/proc/sys/net/ipv4/conf/{links}/rp_filter"), "0")?;
    }
    if folder.is_machine(&name) {
        return boot_systemd(&folder, &name);
    }
    let listener = control::bind(&folder.host(&name))?;
    let services = Arc::new(Mutex::new(Services::new(folder, name)));
    let tended = services.clone();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(TEND_INTERVAL);
            tended.lock().tend();
        }
    });
    println!("ready");
    control::serve(&listener, move |request| handle(&services, request))
}

/// Leaves a child to take the calls, and becomes systemd.
fn boot_systemd(folder: &Folder, name: &str) -> Result<()> {
    let mut script = Command::new("sh");
    script.args(["-c", MACHINE, "machine.sh"]);
    crate::tools::output_of(script.arg(folder.path()).arg(folder.host(name)))?;
    let mut attendant = Command::new("/proc/self/exe");
    attendant
        .arg0("holdfast-testbed")
        .args(["internal", "attend"]);
    attendant.arg(folder.path()).arg(name).spawn()?;
    let mut systemd = Command::new("/lib/systemd/systemd");
    systemd.args([
        "--system",
        "--unit=multi-user.target",
        "--log-target=journal",
    ]);
    systemd.env_clear().env("container", "holdfast-testbed");
    Err(systemd.stdout(Stdio::null()).exec().into())
}

/// Takes the calls to a machine that systemd runs.
pub(crate) fn attend(folder: &Folder, name: &str) -> Result<()> {
    let listener = control::bind(&folder.host(name))?;
    println!("ready");
    control::serve(&listener, |request| {
        match request {
            Request::Run(..) => {}
            Request::Replace(process, _) => units::reload(process)?,
            Request::Start(process) => units::start(process)?,
            Request::Kill(process) => units::kill(process)?,
            Request::Freeze(process) => units::set_frozen(process, true)?,
            Request::Thaw(process) => units::set_frozen(process, false)?,
            Request::Status(process) => return Reply::value(units::status(process)),
            other => return give_access(other),
        }
        Ok(Reply::default())
    })
}

fn handle(services: &Mutex<Services>, request: Request) -> Result<Reply> {
    match request {
        Request::Run(process, service) => services.lock().run(process, service)?,
        Request::Replace(process, service) => services.lock().replace(process, service)?,
        Request::Start(process) => services.lock().start(process)?,
        Request::Kill(process) => services.lock().kill(process)?,
        Request::Freeze(process) => services.lock().set_frozen(process, true)?,
        Request::Thaw(process) => services.lock().set_frozen(process, false)?,
        Request::Status(process) => return Reply::value(services.lock().status(process)),
        other => return give_access(other),
    }
    Ok(Reply::default())
}

/// Answers the requests that are not about a process.
fn give_access(request: Request) -> Result<Reply> {
    match request {
        Request::Relay { listen, backends } => relay::start(listen, backends)?,
        Request::Socket(address) => {
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
            return Ok(Reply::files(vec![socket.into()]));
        }
        Request::Namespaces => {
            let open = |kind| Ok(File::open(format!("/proc/self/ns/{kind}"))?.into());
            return Ok(Reply::files(
                NAMESPACES.iter().map(open).collect::<Result<_>>()?,
            ));
        }
        _ => anyhow::bail!("this request is about a process"),
    }
    Ok(Reply::default())
}
