//! The truth, from the writer's own receipts, and the check of what a client saw against it.

use std::collections::BTreeMap;

/// One write. `selected` is whether the object is in the clients' scope afterwards.
#[derive(Clone, Debug)]
pub struct Write {
    pub version: u64,
    pub name: String,
    pub selected: bool,
}

/// The names in a scope, with their versions.
pub type Objects = BTreeMap<String, u64>;

#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    List(u64, Objects),
    Event {
        change: String,
        name: String,
        version: u64,
    },
    Bookmark(u64),
}

/// The scope as it was at `version`.
pub fn state_at(writes: &[Write], version: u64) -> Objects {
    let mut objects = Objects::new();
    for write in writes.iter().take_while(|write| write.version <= version) {
        match write.selected {
            true => objects.insert(write.name.clone(), write.version),
            false => objects.remove(&write.name),
        };
    }
    objects
}

/// The one event that must follow `version`. Order, uniqueness and no gaps all come to this.
fn next_event(writes: &[Write], version: u64) -> Option<(u64, Seen)> {
    let before = state_at(writes, version);
    writes
        .iter()
        .filter(|write| write.version > version)
        .find_map(|write| {
            let change = match (before.contains_key(&write.name), write.selected) {
                (false, false) => return None,
                (false, true) => "ADDED",
                (true, true) => "MODIFIED",
                (true, false) => "DELETED",
            };
            Some((
                write.version,
                Seen::Event {
                    change: change.into(),
                    name: write.name.clone(),
                    version: write.version,
                },
            ))
        })
}

pub fn check(writes: &[Write], history: &[Seen]) -> Result<(), String> {
    let mut position = 0;
    for (index, seen) in history.iter().enumerate() {
        let due = next_event(writes, position);
        let (is_right, version) = match seen {
            Seen::List(version, objects) => (*objects == state_at(writes, *version), version),
            Seen::Event { version, .. } => {
                (due.as_ref().is_some_and(|(_, due)| due == seen), version)
            }
            Seen::Bookmark(version) => (due.as_ref().is_none_or(|(due, _)| due > version), version),
        };
        if !is_right || *version < position {
            return Err(format!(
                "step {index}: at {position} came {seen:?}, where {due:?} was due"
            ));
        }
        position = *version;
    }
    Ok(())
}

#[test]
fn the_check_finds_each_broken_guarantee() {
    let write = |version, selected| Write {
        version,
        name: "a".into(),
        selected,
    };
    let writes = [
        write(2, true),
        write(4, true),
        write(6, false),
        write(7, false),
        write(8, true),
    ];
    let event = |change: &str, version| Seen::Event {
        change: change.into(),
        name: "a".into(),
        version,
    };
    let list = |version, held| Seen::List(version, Objects::from([("a".into(), held)]));
    let good = [
        list(3, 2),
        event("MODIFIED", 4),
        Seen::Bookmark(5),
        event("DELETED", 6),
        event("ADDED", 8),
    ];
    assert_eq!(check(&writes, &good), Ok(()));
    let bad = [
        ("gap", vec![list(3, 2), event("DELETED", 6)]),
        (
            "repeat",
            vec![list(3, 2), event("MODIFIED", 4), event("MODIFIED", 4)],
        ),
        ("wrong change", vec![list(3, 2), event("ADDED", 4)]),
        ("early bookmark", vec![list(3, 2), Seen::Bookmark(4)]),
        ("stale list", vec![list(5, 2)]),
        ("invented empty list", vec![Seen::List(5, Objects::new())]),
        ("back in time", vec![list(5, 4), list(3, 2)]),
    ];
    for (fault, history) in bad {
        assert!(check(&writes, &history).is_err(), "{fault}");
    }
}
