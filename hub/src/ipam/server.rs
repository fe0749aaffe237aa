//! The plugin's socket.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::ipam::{AddRequest, Refusal, WarmPool};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;

use super::ledger::Ledger;
use super::protocol::{LONGEST_LINE, Reply, Request};
use crate::supervisor;

const MOST_CALLERS: usize = 64;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);

pub async fn serve(socket: PathBuf, ledger: Ledger) {
    let mut complained = false;
    let listener = loop {
        let path = socket.clone();
        let bound = tokio::task::spawn_blocking(move || listen(&path)).await;
        match bound.unwrap_or_else(|cause| Err(cause.into())) {
            Ok(listener) => break listener,
            Err(cause) if !std::mem::replace(&mut complained, true) => tracing::error!(
                "pods get no addresses: cannot listen on {}: {cause}; change ipam.runDir",
                socket.display()
            ),
            Err(_) => {}
        }
        tokio::time::sleep(RETRY).await;
    };
    let callers = Arc::new(Semaphore::new(MOST_CALLERS));
    while let Ok(place) = callers.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(RETRY).await;
            continue;
        };
        let ledger = ledger.clone();
        supervisor::short_lived(async move {
            let outcome = tokio::time::timeout(CALL_TIMEOUT, converse(stream, ledger)).await;
            tracing::debug!(?outcome, "a call of the CNI plugin ended");
            drop(place);
        });
    }
}

fn listen(socket: &Path) -> io::Result<UnixListener> {
    if let Some(folder) = socket.parent() {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
    }
    if std::os::unix::net::UnixStream::connect(socket).is_ok() {
        return Err(io::ErrorKind::AddrInUse.into());
    }
    fs::remove_file(socket).ok();
    let listener = UnixListener::bind(socket)?;
    fs::set_permissions(socket, Permissions::from_mode(0o600))?;
    Ok(listener)
}

async fn converse(mut stream: UnixStream, ledger: Ledger) -> io::Result<()> {
    let mut line = String::new();
    let mut reader = BufReader::new((&mut stream).take(LONGEST_LINE));
    reader.read_line(&mut line).await?;
    let request = serde_json::from_str(&line)?;
    let reply = ledger.change(|pool| carry_out(pool, request)).await;
    let reply = reply.unwrap_or_else(|error| Reply::DiskFailure(error.to_string()));
    let line = serde_json::to_string(&reply)? + "\n";
    stream.write_all(line.as_bytes()).await
}

fn carry_out(pool: &mut WarmPool, request: Request) -> Reply {
    let later = |refusal: Refusal| Reply::Later(refusal.to_string());
    let mut add = |attachment, pod, netns: String, wanted: &[_]| {
        // A hub in a container may not see the namespace, and must not take it for gone.
        let netns = Some(netns).filter(|it| Path::new(it).exists());
        let request = AddRequest {
            attachment,
            pod,
            netns,
        };
        pool.add_at(request, wanted).map_or_else(later, Reply::Done)
    };
    match request {
        Request::Add {
            attachment,
            pod,
            netns,
        } => return add(attachment, pod, netns, &[]),
        Request::AddAt {
            attachment,
            pod,
            netns,
            wanted,
        } => return add(attachment, pod, netns, &wanted),
        Request::Check(attachment) => {
            let ip_configs = pool.ip_configs(&attachment);
            return ip_configs.map_or(Reply::Unknown, |it| Reply::Done(it.to_vec()));
        }
        Request::Status => {
            if let Err(refusal) = pool.status() {
                return later(refusal);
            }
        }
        Request::Delete(attachment, pod) => pool.delete(&attachment, pod.as_ref()),
        Request::CollectGarbage(network, valid) => pool.collect_garbage(&network, &valid),
    }
    Reply::Done(Vec::new())
}
