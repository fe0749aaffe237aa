use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use holdfast_proto::names::{REASON_HEARTBEAT_DELEGATED, REASON_NODE_LOST};

use super::lanes::{Lanes, TRACKS};
use super::{Files, Story, junit, page};
use crate::drill::file::Action;
use crate::drill::history::{Entry, Event, HubState, LeaseState, NodeState, PodState};
use crate::drill::report::{DrillReport, Outcome, Report, Verdict};
use crate::drill::timeline::{Said, Tone};

const HOSTILE: &str = "\"'><script>alert(1)</script>]]>&amp;<!--\u{1b}\0\u{202e}\u{ffff}";

/// A leader is cut off, is delegated for, dies and is evicted; at last it returns.
fn history(node: &str, peer: &str) -> Vec<Entry> {
    let name = || node.to_owned();
    let act = |action| Event::Began(action, vec![name()]);
    let status = |ready, reason: &str| {
        Event::Node(
            name(),
            Some(NodeState {
                ready,
                reason: reason.to_owned(),
                ..NodeState::default()
            }),
        )
    };
    let lease = |renewed, delegate: Option<&str>| {
        let delegate = delegate.map(str::to_owned);
        Event::Lease(
            name(),
            Some(LeaseState {
                renewed,
                delegate,
                ..LeaseState::default()
            }),
        )
    };
    let pod = |ready| {
        Event::Pod(
            "web".into(),
            Some(PodState {
                node: name(),
                ready,
                ..PodState::default()
            }),
        )
    };
    let events = [
        (
            0,
            Event::Joined {
                node: name(),
                pool: Some(peer.to_owned()),
            },
        ),
        (1, status(true, "")),
        (1, lease(1.0, None)),
        (1, pod(true)),
        (
            1,
            Event::Slice("web".into(), Some(BTreeMap::from([("web".into(), name())]))),
        ),
        (
            1,
            Event::Hub(
                name(),
                Some(HubState {
                    leader: Some(name()),
                    ..HubState::default()
                }),
            ),
        ),
        (2, Event::Started { replicas: 1 }),
        (3, act(Action::Cut)),
        (5, lease(5.0, Some(peer))),
        (6, status(false, REASON_HEARTBEAT_DELEGATED)),
        (7, act(Action::PowerOff)),
        (20, status(false, REASON_NODE_LOST)),
        (21, pod(false)),
        (22, Event::Slice("web".into(), None)),
        (25, Event::Pod("web".into(), None)),
        (26, Event::Hub(name(), None)),
        (30, act(Action::PowerOn)),
        (32, lease(32.0, Some(peer))),
        (33, status(false, peer)),
    ];
    let entry = |(at, event)| Entry {
        at: Duration::from_secs(at),
        event,
    };
    events.map(entry).into()
}

/// A drill that passed and one that failed, with `text` wherever a user's or a cluster's can be.
fn report(text: &str) -> Report {
    let verdict = |outcome| Verdict {
        line: Some(7),
        text: text.to_owned(),
        outcome,
        reason: (outcome == Outcome::Failed).then(|| text.to_owned()),
        seconds: Some(1.5),
    };
    let drill = |passed: bool, outcomes: &[Outcome]| DrillReport {
        name: text.to_owned(),
        passed,
        seconds: 40.0,
        verdicts: outcomes.iter().copied().map(verdict).collect(),
        logs: (!passed).then(|| text.into()),
        story: Story {
            summary: text.to_owned(),
            history: history(text, text),
            lines: [3, 35]
                .map(|at| Said {
                    at: Duration::from_secs(at),
                    tone: Tone::Step,
                    text: text.to_owned(),
                })
                .into(),
        },
    };
    let drills = vec![
        drill(true, &[Outcome::Passed, Outcome::Measured]),
        drill(false, &[Outcome::Failed]),
    ];
    Report::new(drills, false)
}

#[test]
fn a_lane_tells_each_change_and_a_lease_that_ran_out() {
    let lanes = Lanes::of(&history("edge-1", "edge-2"), 50.0, 8.0).unwrap();
    let [(_, lane)] = &lanes.nodes[..] else {
        panic!("one node has one lane")
    };
    let told = TRACKS.iter().zip(&lane.tracks).map(|(name, track)| {
        let stretches: Vec<_> = track
            .iter()
            .map(|stretch| format!("{} {}", stretch.from, stretch.text))
            .collect();
        format!("{name}: {}", stretches.join(", ").trim_end())
    });
    assert_eq!(
        told.collect::<Vec<_>>(),
        [
            "uplink: 2 up, 3 cut, 7 powered off, 30 cut",
            "leader: 2 leads, 7",
            "lease by: 2 itself, 5 edge-2, 13 nobody, 32 edge-2, 40 nobody",
            "verdict: 2 Ready, 6 held: delegated, 20 lost, 33 NotReady: edge-2",
            "pods: 2 1 ready, 21 1 unready, 25 none",
            "endpoints: 2 1 serving, 22 none",
        ]
    );
    assert_eq!(lane.renewals, [5.0, 32.0]);
}

#[test]
fn hostile_names_stay_text() {
    let markup = |document: &str| document.replace(|c| !"<>\"".contains(c), "");
    for render in [page::render, junit::render] {
        let (plain, hostile) = (render(&report("harmless")), render(&report(HOSTILE)));
        assert_eq!(markup(&hostile), markup(&plain));
        assert_eq!(
            hostile.matches("&lt;script&gt;").count(),
            plain.matches("harmless").count()
        );
        assert!(!hostile.contains(['\u{1b}', '\0', '\u{202e}', '\u{ffff}']));
    }
}

#[test]
fn the_page_puts_failures_first_and_needs_no_other_file() {
    let page = page::render(&report("x"));
    assert!(page.contains("1 of 2 drills failed"));
    assert!(page.find(">FAIL<").unwrap() < page.find(">PASS<").unwrap());
    assert_eq!(
        page.matches("href=").count(),
        page.matches("href=\"#").count()
    );
    for load in ["src=", "url(", "@import", "<script"] {
        assert!(!page.contains(load), "{load}");
    }
}

#[test]
fn a_drill_that_never_started_has_a_page() {
    let mut report = report("x");
    report.drills[1].story = Story::default();
    assert!(page::render(&report).contains("did not reach its first step"));
}

#[test]
fn a_real_parser_reads_the_junit_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/junit.xml");
    Files {
        html: None,
        junit: Some(path.clone()),
    }
    .write(&report(HOSTILE))
    .unwrap();
    let xmllint = crate::tools::system("xmllint", "libxml2-utils").unwrap();
    let name = "\"'><script>alert(1)</script>]]>&amp;<!--\u{fffd}\u{fffd}\u{fffd}\u{fffd}";
    for (query, answer) in [
        ("concat(/testsuites/@tests, count(//testcase))", "33"),
        (
            "concat(/testsuites/@failures, //testsuite[2]/@failures, count(//failure))",
            "111",
        ),
        ("concat(//testsuite[1]/@skipped, count(//skipped))", "11"),
        ("string(//failure/@message)", name),
        ("string(//testcase[2]/@name)", &format!("{name} (2)")),
    ] {
        let found =
            crate::tools::output_of(Command::new(&xmllint).args(["--xpath", query]).arg(&path));
        assert_eq!(found.unwrap().trim_end(), answer);
    }
}

#[test]
fn a_bad_path_is_refused_before_the_run_and_harms_no_drill_file() {
    let folder = tempfile::tempdir().unwrap();
    let drill = folder.path().join("mine.yaml");
    std::fs::write(&drill, "version: 1").unwrap();
    let same = folder.path().join("report");
    for (html, junit, complaint) in [
        (folder.path().to_owned(), None, "cannot write"),
        (drill.join("report.html"), None, "cannot write"),
        (drill.clone(), None, "looks like a drill file"),
        (same.clone(), Some(same), "the same file"),
    ] {
        let error = Files {
            html: Some(html),
            junit,
        }
        .check()
        .unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
    assert_eq!(std::fs::read_to_string(drill).unwrap(), "version: 1");
}

#[test]
fn a_service_has_a_lane_of_what_its_caller_saw() {
    let call = crate::drill::history::Call {
        service: "db".into(),
        node: "edge-1".into(),
    };
    let mut report = report("edge-1");
    let history = &mut report.drills[0].story.history;
    history.extend(
        [(34, true), (35, true), (36, false), (38, true)].map(|(at, answered)| Entry {
            at: Duration::from_secs(at),
            event: Event::Called(call.clone(), answered),
        }),
    );
    let page = super::page::render(&report);
    for part in [
        "from edge-1",
        "answers, 34.0 s to 36.0 s",
        "no answer, 36.0 s to 38.0 s",
    ] {
        assert!(page.contains(part), "{part}");
    }
}
