//! Follows the bounds of the TLS records that a connection receives.
//!
//! An answer that fits one packet arrives as whole records. Bytes that end within a record show that
//! the sender has filled a packet, and that the link has carried it.

const HEADER: usize = 5;

#[derive(Default)]
pub(super) struct Records {
    /// How much of the present record's header has come.
    header: usize,
    /// What has yet to come of its body.
    body: usize,
}

impl Records {
    /// Takes the next bytes, and says whether they end within a record.
    pub(super) fn end_within_one(&mut self, mut bytes: &[u8]) -> bool {
        while let [first, rest @ ..] = bytes {
            if self.header < HEADER {
                // The header's last two bytes are the body's length.
                self.body = (self.body << 8 | usize::from(*first)) & 0xffff;
                (self.header, bytes) = (self.header + 1, rest);
            } else {
                let taken = self.body.min(bytes.len());
                (self.body, bytes) = (self.body - taken, &bytes[taken..]);
            }
            if (self.header, self.body) == (HEADER, 0) {
                self.header = 0;
            }
        }
        self.header > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_split_inside_a_record_counts() {
        let record =
            |size: u16| [&[23, 3, 3], &size.to_be_bytes()[..], &vec![23; size.into()]].concat();
        let stream = [record(1200), record(0), record(300)].concat();
        for split in 0..=stream.len() {
            let mut records = Records::default();
            let is_bound = [0, 1205, 1210, 1515].contains(&split);
            assert_eq!(
                records.end_within_one(&stream[..split]),
                !is_bound,
                "{split}"
            );
            assert!(!records.end_within_one(&stream[split..]));
        }
    }
}
