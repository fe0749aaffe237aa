use std::time::Duration;

use proptest::prelude::*;

use super::*;

const GOOD: &str = "\
version: 1
topology:
  nodes: 3
steps:
  - pick a follower as victim
  - cut victim, edge-3
  - wait 3 evictions
  - slow edge-1 to 600ms with 5% loss
expect:
  - the pods on all are kept
";

fn meanings(bytes: &[u8]) -> Vec<(u64, Step)> {
    let steps = Drill::parse("test", bytes).unwrap().steps;
    steps
        .into_iter()
        .map(|step| (step.number, step.meaning))
        .collect()
}

fn nodes(names: &[&str]) -> Nodes {
    Nodes(names.iter().map(ToString::to_string).collect())
}

#[test]
fn steps_are_read_with_their_lines() {
    let slow = Action::Slow {
        round_trip: Duration::from_millis(600),
        loss: 0.05,
    };
    let expected = [
        (
            5,
            Step::Pick {
                role: Role::Follower,
                count: Some(1),
                name: "victim".into(),
            },
        ),
        (6, Step::Act(Action::Cut, nodes(&["victim", "edge-3"]))),
        (7, Step::Wait(Span::Evictions(3))),
        (8, Step::Act(slow, nodes(&["edge-1"]))),
    ];
    assert_eq!(meanings(GOOD.as_bytes()), expected);
}

#[test]
fn the_editor_makes_no_difference() {
    let windows = format!("\u{feff}{}", GOOD.replace('\n', "\r\n"));
    let variants = [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into_bytes(),
        GOOD.replace('\n', "\r").into_bytes(),
        GOOD.replace('\n', "  \n").into_bytes(),
        GOOD.replace("cut victim", "Cut\u{a0} victim").into_bytes(),
        GOOD.replace(' ', "\u{a0}").into_bytes(),
        GOOD.trim_end().into(),
        format!("{GOOD}\nworkload:\ntargets:\n---\n").into_bytes(),
    ];
    for variant in variants {
        assert_eq!(meanings(&variant), meanings(GOOD.as_bytes()));
    }
}

#[test]
fn a_mistake_gets_its_line_and_a_remedy() {
    let cases = [
        (
            "cut victim,",
            "cutt victim,",
            6,
            "did you mean `cut NODES`?",
        ),
        ("cut victim,", "cut victm,", 6, "did you mean `victim`?"),
        ("edge-3", "edge-4", 6, "no node is named `edge-4`"),
        (
            "wait 3 evictions",
            "await victim is delgated",
            7,
            "`await NODES is delegated`",
        ),
        ("3 evictions", "3", 7, "write one like `30s`"),
        ("3 evictions", "999 years", 7, "at most 30 days"),
        ("5%", "500%", 8, "write one like `5%`"),
        ("wait 3 evictions", "limit all to 64", 7, "like `64kbit/s`"),
        (
            "wait 3 evictions",
            "limit all to 0kbit/s",
            7,
            "between 8kbit/s",
        ),
        (
            "wait 3 evictions",
            "limit all to packets of 1500 bytes",
            7,
            "and 1499",
        ),
        (
            "wait 3 evictions",
            "answer site-1 with 200",
            7,
            "like `503`",
        ),
        (
            "wait 3 evictions",
            "flap all 0 times with 1s down and 1 grace up",
            7,
            "like `5`",
        ),
        ("as victim", "as all", 5, "is taken"),
        ("are kept", "are keept", 10, "`the pods on NODES are kept`"),
        ("nodes: 3", "node: 3", 3, "did you mean `nodes`?"),
        ("nodes: 3", "nodes: three", 3, "--show"),
        ("nodes: 3", "nodes: 0", 3, "needs a node"),
        ("nodes: 3", "nodes: 4000000000", 3, "at most 100"),
        (
            "nodes: 3",
            "nodes: 3\n  pools: {a: [edge-1], b: [edge-1]}",
            4,
            "list it once",
        ),
        (
            "version: 1",
            "version: 2\nnovelty: true",
            1,
            "version 1, not 2",
        ),
        ("version: 1", "", 1, "begin it with `version: 1`"),
        (
            "\n  - the pods on all are kept",
            " []",
            9,
            "must expect something",
        ),
        (GOOD, "", 1, "no version"),
        (
            "nodes: 3",
            "nodes: 3Mi",
            3,
            "topology.nodes: expected a whole number",
        ),
        (
            "nodes: 3",
            "nodes:",
            3,
            "topology.nodes: a key has no value",
        ),
        (
            "nodes: 3",
            "nodes: 3\n  nodes: 4",
            4,
            "topology.nodes: the key is given a second time",
        ),
        (
            "nodes: 3",
            "nodes: 3\n  holdfast: maybe",
            4,
            "topology.holdfast: expected true or false",
        ),
        (
            "nodes: 3",
            "nodes: 3\nworkload: {podsPerNode: 0}",
            4,
            "workload.podsPerNode: expected a whole number from 1 to 255",
        ),
        ("nodes: 3", "nodes: 3\n---", 5, "a second document"),
        ("nodes: 3", "nodes: \0", 3, "save the file as UTF-8"),
        (
            "wait 3 evictions",
            "wait: 3 evictions",
            7,
            "steps[2]: expected a single value",
        ),
    ];
    for (right, wrong, line, remedy) in cases {
        let mistake = Drill::parse("test", GOOD.replace(right, wrong).as_bytes()).unwrap_err();
        assert!(
            mistake.line == line && mistake.message.contains(remedy),
            "{wrong}: {mistake}"
        );
        assert!(!mistake.message.contains('\n'), "{mistake}");
    }
}

#[test]
fn the_manual_lists_every_sentence() {
    let manual = include_str!("../../../../docs/drills.md").replace("\\|", "|");
    for pattern in step::patterns() {
        let sentence = pattern.strip_prefix("check ").unwrap_or(&pattern);
        assert!(manual.contains(&format!("`{sentence}`")), "{sentence}");
    }
}

proptest! {
    #[test]
    fn no_edit_makes_the_reader_panic(from in 0..GOOD.len(), length in 0..9usize, text in "[ ,:é\\-a-z0-9\n]{0,6}") {
        let mut file = GOOD.to_owned();
        file.replace_range(from..GOOD.len().min(from + length), &text);
        if let Err(mistake) = Drill::parse("test", file.as_bytes()) {
            prop_assert!(mistake.line >= 1);
        }
    }
}
