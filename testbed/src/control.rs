//! Calls over a Unix socket: one JSON request, then one JSON reply, which may carry open files.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const SOCKET: &str = "control.sock";
const MAX_REQUEST: u64 = 1 << 20;
const MAX_FILES: usize = 8;
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);

/// A successful reply.
#[derive(Default)]
pub(crate) struct Reply {
    value: Value,
    files: Vec<OwnedFd>,
}

impl Reply {
    pub(crate) fn value(value: impl Serialize) -> Result<Self> {
        Ok(Self {
            value: serde_json::to_value(value)?,
            files: Vec::new(),
        })
    }

    pub(crate) fn files(files: Vec<OwnedFd>) -> Self {
        Self {
            value: Value::Null,
            files,
        }
    }

    pub(crate) fn into_value<T: DeserializeOwned>(self) -> Result<T> {
        Ok(serde_json::from_value(self.value)?)
    }

    pub(crate) fn into_files(self) -> Vec<OwnedFd> {
        self.files
    }
}

/// Nobody serves the folder's socket.
#[derive(Debug, thiserror::Error)]
#[error("nothing answers on the control socket")]
pub(crate) struct NoAnswer(#[source] io::Error);

/// A socket's path may have 107 bytes, so a deep folder is named through an open descriptor.
fn at_socket<T>(folder: &Path, act: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    act(&format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()))
}

/// Makes the socket of `folder`, in place of one that a dead server left.
pub(crate) fn bind(folder: &Path) -> Result<UnixListener> {
    let _ = std::fs::remove_file(folder.join(SOCKET));
    at_socket(folder, |path| UnixListener::bind(path))
        .with_context(|| format!("cannot make a socket in {}", folder.display()))
}

/// Answers each call on a thread of its own.
pub(crate) fn serve<R: DeserializeOwned>(
    listener: &UnixListener,
    handle: impl Fn(R) -> Result<Reply> + Send + Sync + 'static,
) -> Result<()> {
    let handle = Arc::new(handle);
    loop {
        let (stream, _) = listener.accept()?;
        let handle = handle.clone();
        // A caller that went away needs no answer.
        std::thread::spawn(move || answer(stream, &*handle).ok());
    }
}

fn answer<R: DeserializeOwned>(
    mut stream: UnixStream,
    handle: impl Fn(R) -> Result<Reply>,
) -> Result<()> {
    stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
    let mut request = Vec::new();
    (&stream).take(MAX_REQUEST).read_to_end(&mut request)?;
    let reply = serde_json::from_slice(&request)
        .context("another version of holdfast-testbed started this testbed")
        .and_then(handle);
    let (outcome, files) = match reply {
        Ok(reply) => (Ok(reply.value), reply.files),
        Err(error) => (Err(format!("{error:#}")), Vec::new()),
    };
    let raw: Vec<RawFd> = files.iter().map(AsRawFd::as_raw_fd).collect();
    sendmsg::<()>(
        stream.as_raw_fd(),
        &[IoSlice::new(b" ")],
        &[ControlMessage::ScmRights(&raw)],
        MsgFlags::MSG_NOSIGNAL,
        None,
    )?;
    Ok(stream.write_all(&serde_json::to_vec(&outcome)?)?)
}

/// Calls the server of `folder`, and blocks until it answers.
pub(crate) fn call(folder: &Path, request: &impl Serialize) -> Result<Reply> {
    let mut stream = at_socket(folder, |path| UnixStream::connect(path)).map_err(NoAnswer)?;
    stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
    stream
        .write_all(&serde_json::to_vec(request)?)
        .map_err(NoAnswer)?;
    stream.shutdown(Shutdown::Write)?;
    let files = receive_files(&stream).map_err(NoAnswer)?;
    let mut outcome = Vec::new();
    stream.read_to_end(&mut outcome).map_err(NoAnswer)?;
    let outcome: Result<Value, String> =
        serde_json::from_slice(&outcome).map_err(|error| NoAnswer(error.into()))?;
    Ok(Reply {
        value: outcome.map_err(|message| anyhow!(message))?,
        files,
    })
}

#[allow(
    unsafe_code,
    reason = "nix hands over received descriptors as plain numbers"
)]
fn receive_files(stream: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut byte = [0];
    let mut data = [IoSliceMut::new(&mut byte)];
    let mut space = nix::cmsg_space!([RawFd; MAX_FILES]);
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message = loop {
        match recvmsg::<()>(stream.as_raw_fd(), &mut data, Some(&mut space), flags) {
            Err(nix::Error::EINTR) => {}
            other => break other?,
        }
    };
    let mut files = Vec::new();
    for part in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(raw) = part {
            // SAFETY: the kernel has just opened these descriptors for us; nothing else owns them.
            files.extend(
                raw.into_iter()
                    .map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }),
            );
        }
    }
    Ok(files)
}
