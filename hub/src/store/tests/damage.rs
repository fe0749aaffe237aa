//! What is on disk is read whole, or not at all.

use std::fs;

use super::rig::{Site, authority, owner};
use crate::store::Owner;
use crate::store::pace::Urgency;
use crate::store::volume::LARGE_BATCH;

#[test]
fn a_flipped_bit_or_a_cut_is_harmless_or_reported() {
    let site = Site::filled();
    assert_eq!(site.found(), Ok(3));
    let good = fs::read(site.database().join("db")).unwrap();
    let used = good.iter().rposition(|byte| *byte != 0).unwrap();
    let (mut random, mut reported) = (fastrand::Rng::with_seed(1), 0);
    for trial in 0..60 {
        let (mut bad, at) = (good.clone(), random.usize(..used));
        match trial % 3 {
            0 => bad.truncate(at),
            _ => bad[at] ^= 1 << random.u8(..8),
        }
        let damaged = site.copy();
        fs::write(damaged.database().join("db"), bad).unwrap();
        match damaged.found() {
            Ok(version) => assert_eq!(version, 3, "trial {trial} rolled back in silence"),
            Err(_) => reported += 1,
        }
    }
    assert!(reported >= 20, "only {reported} trials did any damage");
}

#[test]
fn an_older_database_is_noticed_though_it_is_sound() {
    let older = Site::filled();
    let newer = older.copy();
    newer.fill(4..=4);
    assert_eq!(newer.found(), Ok(4));
    fs::copy(newer.path("cache/manifest"), older.path("cache/manifest")).unwrap();
    assert!(older.found().unwrap_err().contains("rolled back"));
}

#[test]
fn a_kill_between_the_flush_and_the_manifest_loses_nothing() {
    let older = Site::filled();
    let newer = older.copy();
    newer.fill(4..=4);
    fs::copy(older.path("cache/manifest"), newer.path("cache/manifest")).unwrap();
    assert_eq!(newer.found(), Ok(4));
}

#[test]
fn a_deferred_save_is_on_disk_and_mostly_spares_the_manifest() {
    let site = Site::filled();
    let (mut volume, rows) = site.load().unwrap();
    let mut generations = Vec::new();
    for version in 4..=23 {
        rows.write(0..20, version);
        volume.save(&rows, Urgency::Deferred).unwrap();
        generations.push(site.manifest().generation);
    }
    generations.dedup();
    assert_eq!((site.found(), generations), (Ok(23), vec![3, 19]));
}

#[test]
fn a_store_of_another_cluster_node_key_or_format_is_not_served() {
    let cluster = authority();
    let mut site = Site::filled_for(owner("edge-1", &cluster));
    for other in [owner("edge-1", &authority()), owner("edge-2", &cluster)] {
        site.owner = other;
        assert!(
            site.found()
                .unwrap_err()
                .contains("another node or cluster")
        );
    }
    let rotating = [authority().der().clone(), cluster.der().clone()];
    site.owner = Owner::new("edge-1", &rotating);
    assert_eq!(site.found(), Ok(3));
    crate::state_file::store(&site.path("cache.key"), 1, &[7_u8; 32]).unwrap();
    assert!(site.found().unwrap_err().contains("another key"));
    crate::state_file::store(&site.path("cache/manifest"), 2, &()).unwrap();
    assert!(site.found().unwrap_err().contains("format 2"));
}

#[test]
fn a_database_that_keeps_ending_the_process_is_given_up() {
    let site = Site::filled();
    let mut manifest = site.manifest();
    for (unfinished_loads, usable) in [(2, true), (3, false)] {
        manifest.unfinished_loads = unfinished_loads;
        manifest.store(&site.path("cache")).unwrap();
        assert_eq!(site.found().is_ok(), usable);
    }
}

#[test]
fn a_sweeping_change_goes_into_a_new_database_whole() {
    let site = Site::filled();
    let (mut volume, rows) = site.load().unwrap();
    for (version, count, is_new) in [(4, 30, false), (5, LARGE_BATCH + 1, true)] {
        rows.write(0..count, version);
        let before = site.database();
        volume.save(&rows, Urgency::Prompt).unwrap();
        assert_eq!(site.database() != before, is_new);
        assert_eq!(
            site.copy().load().unwrap().1.versions(),
            vec![version; count]
        );
    }
}

#[test]
fn no_secret_is_on_disk_in_the_clear() {
    let site = Site::filled();
    let bytes = fs::read(site.database().join("db")).unwrap();
    let holds = |text: &[u8]| bytes.windows(text.len()).any(|window| window == text);
    assert!(holds(b"object-00") && !holds(b"hunter2"));
}
