//! Which of its peers a hub can hear, as it says on each of its node's own renewals.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// What a hub says of one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heard {
    /// Its hub has answered lately.
    Yes,
    /// Its hub has answered no call for [`unheard_after`].
    No,
    /// It is too early to say, or the member is the hub itself.
    Unsure,
    /// Other hubs of a large pool look after it, so this one would not have delegated for it.
    LeftToOthers,
}

const SIGNS: [(Heard, char); 4] = [
    (Heard::Yes, '+'),
    (Heard::No, '-'),
    (Heard::Unsure, '?'),
    (Heard::LeftToOthers, '.'),
];

/// How long calls must go unanswered for [`Heard::No`]: more than lies between two renewals.
pub fn unheard_after(interval: Duration) -> Duration {
    interval + Duration::from_secs(10)
}

/// One mark for each member of a pool. It has a checksum in place of their names, so that the
/// lease of a node with 99 peers still fits in one packet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hearing {
    members: u32,
    marks: Vec<Heard>,
}

impl Hearing {
    /// From all members, in the order of their names.
    pub fn new<'a>(members: impl Iterator<Item = (&'a str, Heard)>) -> Self {
        let (names, marks): (Vec<_>, _) = members.unzip();
        let members = checksum(names);
        Self { members, marks }
    }

    /// The marks, if these are the members that the hub knew.
    pub fn marks_of<'a>(&self, members: impl IntoIterator<Item = &'a str>) -> Option<&[Heard]> {
        (checksum(members) == self.members).then_some(&self.marks)
    }

    /// Whether some member is left to others.
    pub fn is_partial(&self) -> bool {
        self.marks.contains(&Heard::LeftToOthers)
    }
}

fn checksum<'a>(names: impl IntoIterator<Item = &'a str>) -> u32 {
    let mut sum = crc32fast::Hasher::new();
    for name in names {
        sum.update(name.as_bytes());
        sum.update(b",");
    }
    sum.finalize()
}

impl fmt::Display for Hearing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = |mark: &Heard| Some(SIGNS.iter().find(|(it, _)| it == mark)?.1);
        let marks: String = self.marks.iter().filter_map(sign).collect();
        write!(formatter, "{:08x}:{marks}", self.members)
    }
}

/// The text is no [`Hearing`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a checksum, a colon and a sign for each member")]
pub struct Unreadable;

impl FromStr for Hearing {
    type Err = Unreadable;

    /// A sign from a later release is taken for the one that claims least.
    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let (members, signs) = text.split_once(':').ok_or(Unreadable)?;
        let mark = |sign| SIGNS.iter().find(|(_, it)| *it == sign).map(|it| it.0);
        Ok(Self {
            members: u32::from_str_radix(members, 16).map_err(|_| Unreadable)?,
            marks: (signs.chars())
                .map(|sign| mark(sign).unwrap_or(Heard::LeftToOthers))
                .collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_keeps_its_form_and_counts_only_for_the_same_members() {
        let marks = SIGNS.map(|(mark, _)| mark);
        let hearing = Hearing::new(["a", "b", "c", "d"].into_iter().zip(marks));
        assert_eq!(hearing.to_string(), "1bfe65d9:+-?.");
        assert_eq!("1bfe65d9:+-?!".parse(), Ok(hearing.clone()));
        assert_eq!(hearing.marks_of(["a", "b", "c", "d"]), Some(&marks[..]));
        assert_eq!(hearing.marks_of(["a", "b", "cd"]), None);
        for text in ["", "+-", "xyz:+"] {
            assert_eq!(text.parse::<Hearing>(), Err(Unreadable));
        }
    }
}
