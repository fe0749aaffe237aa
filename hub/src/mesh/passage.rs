//! A connection to the peer port that carries no gRPC, but another program's own bytes.
//!
//! The two hubs prove who they are by TLS, and exchange one question and one answer. Then both
//! leave TLS, since what follows is TLS itself. Neither sends out of turn, so no byte is lost.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use super::services::Caller;

pub(super) const PROTOCOL: &[u8] = b"holdfast-passage/1";
const ADMITTED: &str = "+";
const REFUSED: &str = "-";
const LONGEST_TEXT: u16 = 1024;

pub type Handler = Arc<dyn Fn(PassageRequest) + Send + Sync>;

/// A peer's request for a passage, which waits for its answer.
pub struct PassageRequest {
    pub caller: Caller,
    pub destination: String,
    stream: TlsStream<TcpStream>,
}

impl PassageRequest {
    pub(super) async fn read(caller: Caller, mut stream: TlsStream<TcpStream>) -> io::Result<Self> {
        Ok(Self {
            caller,
            destination: receive(&mut stream).await?,
            stream,
        })
    }

    pub async fn admit(mut self) -> io::Result<TcpStream> {
        send(&mut self.stream, ADMITTED).await?;
        Ok(self.stream.into_inner().0)
    }

    /// `advice` is for the caller to make sense of.
    pub async fn refuse(mut self, advice: &str) -> io::Result<()> {
        send(&mut self.stream, &format!("{REFUSED}{advice}")).await
    }
}

/// The passage, or else the peer's advice.
pub(super) async fn ask(
    mut stream: tokio_rustls::client::TlsStream<TcpStream>,
    destination: &str,
) -> io::Result<Result<TcpStream, String>> {
    send(&mut stream, destination).await?;
    let answer = receive(&mut stream).await?;
    Ok(match answer == ADMITTED {
        true => Ok(stream.into_inner().0),
        false => Err(answer.trim_start_matches(REFUSED).to_owned()),
    })
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), text: &str) -> io::Result<()> {
    let length = u16::try_from(text.len()).map_err(io::Error::other)?;
    stream
        .write_all(&[&length.to_be_bytes(), text.as_bytes()].concat())
        .await?;
    stream.flush().await
}

async fn receive(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<String> {
    let length = Some(stream.read_u16().await?).filter(|it| *it <= LONGEST_TEXT);
    let mut text = vec![0; length.ok_or(io::ErrorKind::InvalidData)?.into()];
    stream.read_exact(&mut text).await?;
    String::from_utf8(text).map_err(io::Error::other)
}
