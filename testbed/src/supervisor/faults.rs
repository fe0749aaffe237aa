//! What can be wrong with an uplink that is not cut.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

const MAX_ROUND_TRIP: Duration = Duration::from_secs(600);

/// What a bad uplink does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Impairment {
    /// The delay there and back, half in each direction.
    pub round_trip: Duration,
    /// The share of packets lost in each direction, from 0 to 1.
    pub loss: f64,
}

/// A limit of an uplink, the same in each direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    /// Packets wait their turn in a deep queue, as in a modem.
    BitsPerSecond(u64),
    /// Larger IP packets are dropped, and no ICMP says so.
    PacketBytes(u16),
}

impl Limit {
    /// Whether the testbed can impose it.
    pub(crate) fn check(self) -> Result<()> {
        match self {
            Self::BitsPerSecond(rate) => ensure!(
                (8000..=100_000_000).contains(&rate),
                "the bandwidth must be between 8kbit/s and 100Mbit/s"
            ),
            Self::PacketBytes(size) => ensure!(
                (576..1500).contains(&size),
                "the largest packet must have between 576 and 1499 bytes"
            ),
        }
        Ok(())
    }
}

/// All that a link does to its packets.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shape {
    pub impairment: Option<Impairment>,
    pub bits_per_second: Option<u64>,
    pub packet_bytes: Option<u16>,
}

impl Shape {
    pub(super) fn impaired(mut self, impairment: Impairment) -> Result<Self> {
        ensure!(
            (0.0..=1.0).contains(&impairment.loss),
            "the loss must be between 0 and 100 %"
        );
        ensure!(
            impairment.round_trip <= MAX_ROUND_TRIP,
            "the round trip must be 10 minutes at most"
        );
        self.impairment = Some(impairment);
        Ok(self)
    }

    pub(super) fn limited(mut self, limit: Limit) -> Result<Self> {
        limit.check()?;
        match limit {
            Limit::BitsPerSecond(rate) => self.bits_per_second = Some(rate),
            Limit::PacketBytes(size) => self.packet_bytes = Some(size),
        }
        Ok(self)
    }
}
