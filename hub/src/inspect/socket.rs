//! The private socket: one line of JSON in, one document out.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};

use super::{Error, Observer, contents, doctor};
use crate::supervisor;

const NAME: &str = "inspect-v1.sock";
const MAX_QUESTION: u64 = 4096;
const LISTEN_AGAIN: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(20);
/// Longer than a restart waits for containers to stop and to start.
const RESTART_TIMEOUT: Duration = Duration::from_mins(15);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Question {
    Findings,
    Entries,
    Object { resource: String, path: String },
    ApplyChanges,
    Restart { namespace: String, pod: String },
}

/// Answers one question at a time, for ever, but waits for no restart. The hub works without this.
pub(crate) async fn serve(observer: Arc<Observer>) {
    let mut is_reported = false;
    let listener = loop {
        let folder = observer.state_dir.clone();
        let bound = tokio::task::spawn_blocking(move || listen(&folder)).await;
        match bound.unwrap_or_else(|cause| Err(cause.into())) {
            Ok(listener) => break listener,
            Err(cause) if !std::mem::replace(&mut is_reported, true) => {
                tracing::warn!(%cause, "`doctor` and `cache` will not work until the disk is mended");
            }
            Err(_) => {}
        }
        sleep(LISTEN_AGAIN).await;
    };
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(timeout(TIMEOUT, answer(stream, observer.clone())).await),
            Err(_) => sleep(Duration::from_secs(1)).await,
        }
    }
}

fn listen(state_dir: &Path) -> io::Result<UnixListener> {
    let address = Address::within(state_dir)?;
    // The state folder's lock shows that no other hub has it.
    let _ = std::fs::remove_file(&address.path);
    UnixListener::bind(&address.path)
}

async fn answer(mut stream: UnixStream, observer: Arc<Observer>) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new((&mut stream).take(MAX_QUESTION))
        .read_line(&mut line)
        .await?;
    let question = serde_json::from_str(&line)?;
    let answer = match question {
        Question::Restart { namespace, pod } => {
            supervisor::short_lived(async move {
                let outcome = observer.site_api.restart(namespace, pod).await;
                let outcome = outcome.map_err(|refusal| refusal.words().1);
                stream.write_all(&serde_json::to_vec(&outcome)?).await
            });
            return Ok(());
        }
        Question::Findings => {
            let unwell = observer.site_api.own_unwell().await;
            aside(move || doctor::examine(&observer, unwell)).await
        }
        Question::ApplyChanges => aside(move || observer.site.gate.waive()).await,
        Question::Entries => aside(move || contents::entries(&observer.cache)).await,
        Question::Object { resource, path } => {
            aside(move || contents::show(&observer.cache, &resource, &path)).await
        }
    };
    stream.write_all(&answer?).await
}

async fn aside<T: Serialize>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<Vec<u8>> {
    Ok(tokio::task::spawn_blocking(move || serde_json::to_vec(&work())).await??)
}

pub(super) async fn ask<T: DeserializeOwned>(
    state_dir: &Path,
    question: &Question,
) -> Result<T, Error> {
    let exchange = async {
        let address = Address::within(state_dir)?;
        let mut stream = UnixStream::connect(&address.path).await?;
        stream
            .write_all((serde_json::to_string(question)? + "\n").as_bytes())
            .await?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).await.map(|_| answer)
    };
    let limit = match question {
        Question::Restart { .. } => RESTART_TIMEOUT,
        _ => TIMEOUT,
    };
    let answer = timeout(limit, exchange)
        .await
        .unwrap_or_else(|late| Err(late.into()));
    let answer = answer.map_err(|cause| Error::Socket {
        path: state_dir.join(NAME),
        cause,
    })?;
    serde_json::from_slice(&answer).map_err(|_| Error::Release)
}

/// A socket's path may have 107 bytes, which the state folder's alone can exceed.
struct Address {
    path: PathBuf,
    _folder: File,
}

impl Address {
    fn within(folder: &Path) -> io::Result<Self> {
        let folder = File::open(folder)?;
        Ok(Self {
            path: format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd()).into(),
            _folder: folder,
        })
    }
}
