//! Makes uplinks bad without cutting them, and probes that it worked.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use super::faults::SILENCE;
use super::{STEP_TIMEOUT, Stage};
use crate::{API_ADDRESSES, CLOUD, Impairment, Limit};

/// Segments of this size pass any limit on packets.
const SMALL_SEGMENT: u32 = 500;
const FULL_SEGMENT: u32 = 1460;

impl Stage<'_> {
    pub(super) async fn slow(&self, host: &str, impairment: Impairment) -> Result<()> {
        self.cluster.slow(host, impairment).await?;
        let began = Instant::now();
        timeout(STEP_TIMEOUT, self.cluster.connect(host, API_ADDRESSES[0])).await??;
        let took = began.elapsed();
        ensure!(
            took >= impairment.round_trip.mul_f64(0.9),
            "no effect: {host}'s round trip took {took:.0?}"
        );
        Ok(())
    }

    pub(super) async fn limit(&self, host: &str, limit: Limit) -> Result<()> {
        self.cluster.limit(host, limit).await?;
        let small = |bytes| async move {
            let download = timeout(STEP_TIMEOUT, self.download(host, bytes, SMALL_SEGMENT));
            (download.await).with_context(|| format!("{host}'s uplink carries nothing"))?
        };
        match limit {
            Limit::BitsPerSecond(rate) => {
                let took = small(usize::try_from(rate / 16)?).await?;
                ensure!(
                    took >= Duration::from_millis(450),
                    "no effect: {host} downloaded half a second's worth in {took:.0?}"
                );
            }
            Limit::PacketBytes(_) => {
                let bytes = usize::try_from(FULL_SEGMENT)?;
                let time_limit = SILENCE + small(bytes).await? * 3;
                let large = timeout(time_limit, self.download(host, bytes, FULL_SEGMENT)).await;
                if let Ok(outcome) = large {
                    outcome?;
                    bail!("no effect: a full packet reached {host}");
                }
            }
        }
        Ok(())
    }

    pub(super) async fn answer_with(&self, host: &str, status: u16) -> Result<()> {
        self.cluster.answer_with(host, status).await?;
        let client = self.cluster.client_from(host).await?;
        let request = http::Request::get("/version").body(Vec::new().into())?;
        let answered = timeout(STEP_TIMEOUT, client.send(request)).await??.status();
        ensure!(
            answered == status,
            "no effect: {host} is answered {answered}"
        );
        Ok(())
    }

    /// How long `host` takes to connect to the cloud and receive so many bytes.
    async fn download(&self, host: &str, bytes: usize, segment: u32) -> Result<Duration> {
        let any_port = SocketAddr::new(API_ADDRESSES[0].ip(), 0);
        let listener = self.cluster.listen(CLOUD, any_port).await?;
        socket2::SockRef::from(&listener).set_tcp_mss(segment)?;
        let began = Instant::now();
        let mut near = self.cluster.connect(host, listener.local_addr()?).await?;
        // The cloud accepts only once it hears from the host again.
        near.write_all(b"?").await?;
        let (mut far, _) = listener.accept().await?;
        // Closing then sends a reset, and nothing is left to be resent.
        socket2::SockRef::from(&far).set_linger(Some(Duration::ZERO))?;
        let (sent, mut received) = (vec![0; bytes], vec![0; bytes]);
        tokio::try_join!(far.write_all(&sent), near.read_exact(&mut received))?;
        Ok(began.elapsed())
    }
}
