//! Writes that really fail, in the middle of a batch.

use std::fs;

use super::rig::{Rows, Site};
use crate::store::database::{self, Database};
use crate::store::pace::Urgency;
use crate::store::*;

/// An object of `size` random bytes, and a member that names it.
fn add_object(rows: &Rows, store: &Store, size: usize) {
    let bytes = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(size));
    let id = Digest::of(&bytes);
    let packed = store.pack(Label::Id(id), &bytes).unwrap();
    rows.put(Key::new(Kind::Object, &[&id.0]), Value::Packed(packed));
    rows.put(
        Key::new(Kind::Member, &[&id.0]),
        Value::Plain(id.0[..].into()),
    );
}

#[test]
fn saving_resumes_in_the_same_database_after_its_log_has_failed() {
    let site = Site::filled();
    let ((mut volume, rows), database) = (site.load().unwrap(), site.database());
    // sled forgets to wake the flush only in some rounds.
    for version in 4..24 {
        volume.database.as_ref().unwrap().engine.cut_off().unwrap();
        rows.write(0..20, version);
        assert!(volume.save(&rows, Urgency::Prompt).is_err());
        assert_eq!(site.found(), Ok(version - 1));
        volume.save(&rows, Urgency::Prompt).unwrap();
    }
    assert_eq!((site.found(), site.database()), (Ok(23), database));
}

#[test]
fn saving_resumes_in_the_same_database_after_a_large_page_has_failed() {
    let site = Site::filled();
    let ((mut volume, rows), database) = (site.load().unwrap(), site.database());
    let store = Store::new(site.key()).unwrap();
    // In the batch itself, and among the objects that go ahead of one.
    for (version, sizes) in [(4, vec![131_040]), (5, vec![100_000; 20])] {
        fs::rename(database.join("blobs"), site.path("blobs")).unwrap();
        rows.write(0..20, version);
        (sizes.into_iter()).for_each(|size| add_object(&rows, &store, size));
        assert!(volume.save(&rows, Urgency::Prompt).is_err());
        fs::rename(site.path("blobs"), database.join("blobs")).unwrap();
        assert_eq!(site.found(), Ok(version - 1));

        volume.save(&rows, Urgency::Prompt).unwrap();
        assert_eq!(
            (site.found(), site.database()),
            (Ok(version), database.clone())
        );
        assert_eq!(site.copy().load().unwrap().1.keys(), rows.keys());
    }
}

#[test]
fn objects_that_went_ahead_of_a_lost_batch_are_dropped_at_the_next_start() {
    let site = Site::filled();
    let (volume, rows) = site.load().unwrap();
    let engine = &volume.database.as_ref().unwrap().engine;
    engine
        .set(&[Kind::Object as u8; 17], Some("stray".into()))
        .unwrap();
    engine.flush().unwrap();
    drop(volume);
    site.fill(4..=4);
    assert_eq!(site.load().unwrap().1.keys(), rows.keys());
}

/// An old database is removed on the strength of this estimate.
#[test]
fn a_new_database_does_with_the_room_that_is_reckoned_for_it() {
    let site = Site::filled();
    let (volume, _) = site.load().unwrap();
    let shapes = [
        (8000, 24),
        (8000, 100),
        (4000, 1000),
        (1000, 8000),
        (150, 60_000),
        (24, 700_000),
    ];
    let figures = shapes.map(|(count, size)| {
        let record = |number: u128| (number.to_be_bytes()[..].into(), vec![7; size].into());
        let records = Vec::from_iter((0..count).map(record));
        let (reckoned, path) = (database::least_room(&records), site.path(size.to_string()));
        let database = Database::open(&volume.folder, site.manifest(), &path).unwrap();
        database.insert_all(records, true).unwrap();
        (folder::size_of(&path), reckoned)
    });
    assert!(
        figures.iter().all(|(taken, reckoned)| taken <= reckoned),
        "{figures:?}"
    );
}

#[test]
fn closing_removes_a_large_page_that_was_cut_short_and_no_other() {
    let site = Site::filled();
    let store = Store::new(site.key()).unwrap();
    let (mut volume, rows) = site.load().unwrap();
    add_object(&rows, &store, 200_000);
    volume.save(&rows, Urgency::Prompt).unwrap();
    drop(volume);
    let (volume, again) = site.load().unwrap();
    assert_eq!(again.keys(), rows.keys());
    let torn = site.database().join("blobs/99999999999");
    fs::write(&torn, "the start of a page").unwrap();
    drop(volume);
    assert!(!torn.exists());
}
