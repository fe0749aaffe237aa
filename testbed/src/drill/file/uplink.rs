//! The quantities in the steps that make an uplink bad.

use crate::Limit;

pub(super) fn loss(word: &str) -> Result<f64, String> {
    let percent = (word.strip_suffix('%')).and_then(|number| number.parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..100.0).contains(percent));
    (percent.map(|percent| percent / 100.0))
        .ok_or_else(|| format!("`{word}` is not a loss below 100%; write one like `5%`"))
}

pub(super) fn bandwidth(word: &str) -> Result<Limit, String> {
    let lower = word.to_lowercase();
    let rate = [("kbit/s", 1000), ("mbit/s", 1_000_000)]
        .iter()
        .find_map(|(unit, bits)| {
            let count: u32 = lower.strip_suffix(unit)?.parse().ok()?;
            Some(u64::from(count) * bits)
        });
    let rate =
        rate.ok_or_else(|| format!("`{word}` is not a bandwidth; write one like `64kbit/s`"))?;
    possible(Limit::BitsPerSecond(rate))
}

pub(super) fn packet_size(word: &str) -> Result<Limit, String> {
    let size = word.parse();
    let size =
        size.map_err(|_| format!("`{word}` is not a packet's size; write one like `1400`"))?;
    possible(Limit::PacketBytes(size))
}

pub(super) fn status(word: &str) -> Result<u16, String> {
    let status = word
        .parse()
        .ok()
        .filter(|status| (400..600).contains(status));
    status.ok_or_else(|| format!("`{word}` is not an error's status; write one like `503`"))
}

fn possible(limit: Limit) -> Result<Limit, String> {
    limit.check().map(|()| limit).map_err(|why| why.to_string())
}
