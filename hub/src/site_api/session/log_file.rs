//! Reads a container's log file, and follows it through rotations until the container ends.

use std::io::{self, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use holdfast_proto::cri::{Container, ContainerState};
use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use super::log_lines::LogLines;
use super::options::Options;
use super::streams::Session;
use crate::answer::Refusal;
use crate::site_api::runtime::Runtime;

const BLOCK: usize = 32 << 10;
const LOOK_AGAIN: Duration = Duration::from_millis(250);

struct Reader {
    file: File,
    container: Container,
    runtime: Runtime,
    lines: LogLines,
    follows: bool,
    bytes_left: usize,
}

pub(super) async fn open(
    runtime: Runtime,
    container: Container,
    options: &Options,
) -> Result<Session, Refusal> {
    let ago = |seconds: u32| {
        Timestamp::now()
            .checked_sub(SignedDuration::from_secs(seconds.into()))
            .ok()
    };
    let since = (options.value("sinceTime")?).or(options.value("sinceSeconds")?.and_then(ago));
    let unreadable = |cause: io::Error| {
        let words = format!("cannot read {}: {cause}", container.log_path);
        Refusal::stated(StatusCode::INTERNAL_SERVER_ERROR, words)
    };
    let mut file = File::open(&container.log_path).await.map_err(unreadable)?;
    if let Some(count) = options.value("tailLines")? {
        seek_last_lines(&mut file, count)
            .await
            .map_err(unreadable)?;
    }
    let reader = Reader {
        lines: LogLines::new(since, options.flag("timestamps")),
        follows: options.flag("follow"),
        bytes_left: options.value("limitBytes")?.unwrap_or(usize::MAX),
        file,
        container,
        runtime,
    };
    let output = stream::try_unfold(reader, |mut reader| async move {
        Ok(reader.next().await?.map(|it| (it, reader)))
    });
    Ok(Session {
        protocol: String::new(),
        output: output.boxed(),
    })
}

impl Reader {
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        let (mut block, mut rotated) = (vec![0; BLOCK], None);
        while self.bytes_left > 0 {
            let length = self.file.read(&mut block).await?;
            let mut text = self.lines.feed(&block[..length]);
            text.truncate(self.bytes_left);
            self.bytes_left -= text.len();
            if !text.is_empty() {
                return Ok(Some(text.into()));
            } else if length > 0 {
                continue;
            } else if let Some(next) = rotated.take() {
                self.file = next;
                continue;
            } else if !self.follows {
                break;
            }
            // Either is followed by one more read, which gets what was written before.
            self.follows = self.still_runs().await;
            tokio::time::sleep(LOOK_AGAIN).await;
            rotated = self.successor().await;
        }
        Ok(None)
    }

    /// A runtime that restarts has stopped no container.
    async fn still_runs(&self) -> bool {
        match self.runtime.container(&self.container.id).await {
            Ok(found) => found.is_some_and(|it| it.state() == ContainerState::Running),
            Err(_) => true,
        }
    }

    async fn successor(&self) -> Option<File> {
        let next = File::open(&self.container.log_path).await.ok()?;
        let (old, new) = (
            self.file.metadata().await.ok()?,
            next.metadata().await.ok()?,
        );
        (old.ino() != new.ino()).then_some(next)
    }
}

async fn seek_last_lines(file: &mut File, count: usize) -> io::Result<u64> {
    let (mut end, mut seen) = (file.metadata().await?.len(), 0);
    while end > 0 {
        let start = end.saturating_sub(BLOCK as u64);
        let mut block = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start)).await?;
        file.read_exact(&mut block).await?;
        for place in memchr::memrchr_iter(b'\n', &block) {
            if seen == count {
                return file.seek(SeekFrom::Start(start + place as u64 + 1)).await;
            }
            seen += 1;
        }
        end = start;
    }
    file.rewind().await
}
