//! What the cache gives the store, and takes back from it.

use std::collections::BTreeMap;

use super::rig::*;
use crate::cache::*;
use crate::store::{Contents, Key, Records, Value};

fn everything(cache: &Cache) -> Records {
    BTreeMap::from_iter(cache.take_everything())
        .into_iter()
        .collect()
}

fn apply(disk: &mut BTreeMap<Key, Value>, cache: &Cache) {
    for (key, value) in cache.take_changes() {
        match value {
            Some(value) => drop(disk.insert(key, value)),
            None => assert!(disk.remove(&key).is_some()),
        }
    }
}

#[test]
fn each_batch_leaves_whole_views_while_other_threads_write() {
    let (cache, mut disk) = (cache(), BTreeMap::new());
    let keys = [view(Identity::Node, ""), view(account(&cache, "app"), "")];
    std::thread::scope(|scope| {
        let writers = keys.each_ref().map(|key| {
            scope.spawn(|| {
                for version in 1..300 {
                    list(&cache, key, version, &[("a", version), ("b", version)]);
                    if version % 7 == 0 {
                        cache.views.remove_view(key);
                    }
                }
            })
        });
        let mut is_last = false;
        while !std::mem::replace(
            &mut is_last,
            writers.iter().all(|writer| writer.is_finished()),
        ) {
            apply(&mut disk, &cache);
            let next = super::rig::cache();
            next.adopt(disk.clone().into_iter().collect()).unwrap();
            for (version, objects) in keys.iter().filter_map(|key| held(&next, key)) {
                assert_eq!(objects, [version; 2]);
            }
        }
    });
    assert!(
        disk.keys()
            .eq(everything(&cache).iter().map(|(key, _)| key))
    );
}

#[test]
fn an_object_that_changes_often_between_two_saves_is_written_once() {
    let cache = cache();
    get(&cache, "lease", 1);
    cache.take_changes();
    (2..500).for_each(|version| get(&cache, "lease", version));
    // The old object, the new one, the member and the header.
    assert_eq!(cache.take_changes().len(), 4);
}

#[test]
fn a_store_that_is_read_late_lies_beneath_all_that_has_been_learned_since() {
    let (old, new) = (cache(), cache());
    let [kept, forbidden, _] =
        ["kept", "forbidden", "refused"].map(|name| view(account(&old, name), ""));
    let kubelets = view(Identity::Node, "");
    for key in [&kubelets, &kept, &forbidden] {
        list(&old, key, 1, &[("a", 1)]);
    }
    old.outbox.queue_event(false, "/", "", b"before");

    new.outbox.queue_event(false, "/", "", b"since");
    let (in_flight, ..) = new.outbox.next_event().unwrap();
    list(&new, &kubelets, 2, &[("b", 2)]);
    (new.views).forbid(forbidden.identity, &forbidden.scope, &[Source::List]);
    new.credentials.distrust(Bearer::new("refused"));
    new.adopt(everything(&old)).unwrap();

    let versions = [&kubelets, &kept, &forbidden].map(|key| Some(held(&new, key)?.0));
    assert_eq!(versions, [Some(2), Some(1), None]);
    let is_known = |token| new.credentials.holder(Bearer::new(token)).is_some();
    assert!(is_known("kept") && !is_known("refused"));
    new.outbox.event_sent(in_flight);
    for expected in ["before", "since"] {
        let (ticket, _, body) = new.outbox.next_event().unwrap();
        assert_eq!(body, expected.as_bytes());
        new.outbox.event_sent(ticket);
    }
}

#[test]
fn after_an_online_run_whose_refusals_are_lost_only_the_nodes_reads_come_back() {
    let (old, interim, new) = (cache(), cache(), cache());
    let keys = [view(Identity::Node, ""), view(account(&old, "app"), "")];
    keys.iter().for_each(|key| list(&old, key, 1, &[]));
    get(&interim, "a", 2);
    new.adopt(everything(&interim)).unwrap();
    new.adopt(everything(&old)).unwrap();
    assert_eq!(keys.map(|key| held(&new, &key).is_some()), [true, false]);
    assert!(new.credentials.holder(Bearer::new("app")).is_none());
}

#[test]
fn a_view_that_is_missing_for_room_is_still_missed_after_a_restart() {
    let (old, key) = (cache(), view(Identity::Node, ""));
    old.views.refuse(key.clone());
    let mut disk = BTreeMap::new();
    apply(&mut disk, &old);
    let new = cache_within(Limits {
        bytes: 8 << 20,
        ..LIMITS
    });
    new.adopt(disk.into_iter().collect()).unwrap();
    assert!(new.views.shortage().is_some());
    assert!((0..2).any(|_| new.views.take_released() == [key.clone()]));
}
