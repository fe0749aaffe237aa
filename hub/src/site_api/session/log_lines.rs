//! Turns a container's log file into what `kubectl logs` prints.
//!
//! Each line of the file is `<time> <stream> <tag> <text>`. The tag `P` says that the text goes on
//! in the next line.

use jiff::Timestamp;

const MAX_HEADER: usize = 128;

pub(super) struct LogLines {
    since: Option<Timestamp>,
    shows_times: bool,
    place: Place,
    /// The last text that was shown goes on.
    is_continued: bool,
}

enum Place {
    Header(Vec<u8>),
    Text { is_shown: bool },
}

impl LogLines {
    pub(super) fn new(since: Option<Timestamp>, shows_times: bool) -> Self {
        Self {
            since,
            shows_times,
            place: Place::Header(Vec::new()),
            is_continued: false,
        }
    }

    /// Takes the file's next bytes, in any split.
    pub(super) fn feed(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(bytes.len());
        while let [first, rest @ ..] = bytes {
            match &mut self.place {
                Place::Header(header) if *first == b'\n' => {
                    header.clear();
                    bytes = rest;
                }
                Place::Header(header) => {
                    header.push(*first);
                    bytes = rest;
                    let is_whole = *first == b' ' && memchr::memchr_iter(b' ', header).count() == 3;
                    if is_whole || header.len() > MAX_HEADER {
                        let header = std::mem::take(header);
                        let is_shown = self.begin(&header, &mut out).is_some();
                        self.place = Place::Text { is_shown };
                    }
                }
                &mut Place::Text { is_shown } => {
                    let end = memchr::memchr(b'\n', bytes);
                    if is_shown {
                        let kept =
                            end.map_or(bytes.len(), |end| end + usize::from(!self.is_continued));
                        out.extend_from_slice(&bytes[..kept]);
                    }
                    let Some(end) = end else { break };
                    (self.place, bytes) = (Place::Header(Vec::new()), &bytes[end + 1..]);
                }
            }
        }
        out
    }

    /// `None` if the line is not to be shown.
    fn begin(&mut self, header: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let mut words = str::from_utf8(header).ok()?.split(' ');
        let (time, tags): (Timestamp, _) = (words.next()?.parse().ok()?, words.nth(1)?);
        if Some(time) < self.since {
            return None;
        }
        if self.shows_times && !self.is_continued {
            out.extend_from_slice(format!("{time:.9} ").as_bytes());
        }
        self.is_continued = tags.split(':').next() == Some("P");
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "2026-01-01T10:00:00.5+01:00 stdout F first\n\
        \0\0\0\0\n\
        no time in this line\n\
        2026-01-01T09:00:01Z stderr P a long \n\
        2026-01-01T09:00:02Z stderr F line\n\
        2026-01-01T09:00:03Z stdout F \n";

    #[test]
    fn any_split_of_a_file_gives_the_same_lines() {
        let timed = "2026-01-01T09:00:00.500000000Z first\n2026-01-01T09:00:01.000000000Z a long line\n2026-01-01T09:00:03.000000000Z \n";
        for (since, shows_times, expected) in [
            (None, false, "first\na long line\n\n"),
            (
                "2026-01-01T09:00:01Z".parse().ok(),
                false,
                "a long line\n\n",
            ),
            (None, true, timed),
        ] {
            for size in 1..=FILE.len() {
                let mut lines = LogLines::new(since, shows_times);
                let out =
                    Vec::from_iter(FILE.as_bytes().chunks(size).flat_map(|it| lines.feed(it)));
                assert_eq!(
                    str::from_utf8(&out).unwrap(),
                    expected,
                    "in pieces of {size}"
                );
            }
        }
    }
}
