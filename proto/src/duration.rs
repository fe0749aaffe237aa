//! Durations as people write them in a `NodePool` or an annotation.

use jiff::SignedDuration;

/// Reads `90s`, `1h30m`, `7d` or `1d12h`. A day has 24 hours.
pub fn parse(text: &str) -> Option<SignedDuration> {
    let days = text
        .split_once('d')
        .and_then(|(days, rest)| Some((days.parse::<u32>().ok()?, rest)));
    let Some((days, rest)) = days else {
        return text.parse().ok();
    };
    let rest = if rest.is_empty() {
        SignedDuration::ZERO
    } else {
        rest.trim_start().parse().ok()?
    };
    SignedDuration::from_hours(24 * i64::from(days)).checked_add(rest)
}

/// In the largest unit of which it has two, such as `90s` or `3d`. A negative one is `0s`.
pub fn brief(span: SignedDuration) -> String {
    match span.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_count_24_hours() {
        let hours = |text| parse(text).map(|it| it.as_hours());
        assert_eq!(
            ["7d", "1d12h", "72h", "0d1h"].map(hours),
            [168, 36, 72, 1].map(Some)
        );
        assert_eq!(
            ["d", "1d2d", "-1d", "1.5d", "1dx", ""].map(hours),
            [None; 6]
        );
    }
}
