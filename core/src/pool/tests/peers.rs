//! What a hub refuses to take from its peers.

use std::iter::from_fn;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use protobuf::{Message as _, ProtobufEnum};
use raft::eraftpb::{Entry, Message, MessageType};

use super::site::*;
use crate::pool::*;

fn call(roster: Option<std::sync::Arc<Roster>>) -> Call {
    Call {
        nonce: 7,
        assured_except: None,
        roster,
        renewed_serial: 0,
    }
}

/// Lets the leader alone run until it calls member 1.
fn next_nonce(site: &mut Site) -> u64 {
    loop {
        site.now = site.now + TICK;
        let hub = &mut site.hosts[0].hub;
        hub.handle_tick(site.now);
        for output in from_fn(|| hub.poll_output()) {
            if let Output::Call(_, call) = output {
                return call.nonce;
            }
        }
    }
}

fn renews_on(site: &mut Site, answer: Answer) -> bool {
    let hub = &mut site.hosts[0].hub;
    hub.handle_reply(site.now, &name(1), answer.nonce, Ok(answer));
    let outputs: Vec<_> = from_fn(|| hub.poll_output()).collect();
    outputs.iter().any(|output| match output {
        Output::Renew(delegation) => {
            hub.handle_renewal_ended(delegation, false);
            true
        }
        _ => false,
    })
}

fn plea(nonce: u64, age_seconds: u64) -> Answer {
    let proof = Proof {
        serial: 9,
        age: Duration::from_secs(age_seconds),
        interval: Duration::from_secs(10),
        wants_delegate: true,
        wall_clock_micros: 0,
    };
    Answer {
        nonce,
        can_delegate: false,
        epoch: 1,
        proof: Some(proof),
        starting: false,
    }
}

#[test]
fn a_recorded_proof_cannot_be_replayed() {
    let mut site = Site::settled(2);
    let recorded = plea(next_nonce(&mut site), 0);
    assert!(renews_on(&mut site, recorded));
    assert!(!renews_on(&mut site, recorded), "replayed at once");
    next_nonce(&mut site);
    assert!(!renews_on(&mut site, recorded), "replayed to a later call");
    site.restart(0);
    next_nonce(&mut site);
    assert!(!renews_on(&mut site, recorded), "replayed after a restart");
}

#[test]
fn a_late_answer_or_an_old_proof_renews_nothing() {
    let mut site = Site::settled(2);
    let old = plea(next_nonce(&mut site), 16);
    assert!(!renews_on(&mut site, old));
    let late = plea(next_nonce(&mut site), 0);
    site.now = site.now + CALL_TIMEOUT + TICK;
    assert!(!renews_on(&mut site, late));
}

#[test]
fn a_stranger_and_a_removed_member_are_refused() {
    let mut site = Site::settled(3);
    site.publish(&roster(2, 0..2));
    let (now, hub) = (site.now, &mut site.hosts[0].hub);
    let message = RaftMessage {
        group: Group { epoch: 2, round: 9 },
        payload: Vec::new(),
    };
    for outsider in [2, 50] {
        assert!(hub.handle_call(now, &name(outsider), call(None)).is_err());
        assert!(hub.handle_raft(now, &name(outsider), &message).is_err());
    }
    assert_eq!(hub.term().unwrap().0.round, 0);
    assert!(hub.handle_call(now, &name(1), call(None)).is_ok());
}

#[test]
fn a_newcomer_does_not_testify_against_a_member_that_has_not_heard_of_it() {
    let mut site = Site::settled(2);
    site.publish(&roster(2, [1]));
    site.set_uplink(1, false);
    site.publish(&roster(3, 0..2));
    site.run(10);
    assert_eq!(site.hosts[0].hub.testimony(site.now).alive, [name(1)]);
}

#[test]
fn a_connected_hub_takes_its_roster_from_the_cloud_alone() {
    let mut site = Site::settled(2);
    let (now, hub) = (site.now, &mut site.hosts[0].hub);
    hub.handle_call(now, &name(1), call(Some(roster(9, 0..3))))
        .unwrap();
    assert_eq!(hub.roster().unwrap().epoch(), 1);
}

#[test]
fn bad_rosters_are_named() {
    let member = |index, voter| Member {
        name: name(index),
        addresses: Vec::new(),
        voter,
    };
    let check = |members| Roster::new("site".into(), 1, members).unwrap_err();
    assert_eq!(
        check(vec![member(1, true), member(1, true)]),
        RosterError::Duplicate(name(1))
    );
    assert_eq!(check(vec![member(1, false)]), RosterError::Voters(0));
    assert_eq!(
        check((0..6).map(|index| member(index, true)).collect()),
        RosterError::Voters(6)
    );
}

fn raft_message() -> impl Strategy<Value = Message> {
    let counter = || prop_oneof![20 => 0..5u64, 1 => Just(u64::MAX)];
    let kind = proptest::sample::select(MessageType::values());
    let entry_terms = proptest::collection::vec(counter(), 0..3);
    (
        kind,
        1..4u64,
        proptest::array::uniform6(counter()),
        any::<bool>(),
        entry_terms,
    )
        .prop_map(
            |(
                msg_type,
                from,
                [term, index, log_term, commit, commit_term, reject_hint],
                reject,
                terms,
            )| {
                let entry = |(offset, term)| Entry {
                    index: index.wrapping_add(offset),
                    term,
                    ..Entry::default()
                };
                let entries = (1..).zip(terms).map(entry).collect();
                Message {
                    msg_type,
                    from,
                    term,
                    index,
                    log_term,
                    commit,
                    commit_term,
                    reject_hint,
                    reject,
                    entries,
                    ..Message::default()
                }
            },
        )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_pool_outlives_any_raft_messages(
        messages in proptest::collection::vec((0..3usize, raft_message()), 1..40),
    ) {
        let mut site = Site::settled(3);
        for (to, mut message) in messages {
            message.to = to as u64 + 1;
            let hub = &mut site.hosts[to].hub;
            let (group, payload) = (hub.term().unwrap().0, message.write_to_bytes().unwrap());
            let from = name(message.from as usize - 1);
            hub.handle_raft(site.now, &from, &RaftMessage { group, payload }).ok();
            site.tick();
        }
        site.run(10);
        prop_assert_eq!(site.leaders().len(), 1);
    }
}
