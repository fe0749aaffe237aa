use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::saver::LARGE_BATCH;
use super::*;

const SECRET: &str = "a secret for tests";

/// Rows that each hold a version and a password.
#[derive(Default)]
struct Rows(Mutex<(BTreeMap<Key, Value>, Journal)>);

impl Rows {
    fn write(&self, count: usize, version: u64) {
        let (rows, journal) = &mut *self.0.lock();
        for number in 0..count {
            let key = Key::new(Kind::Grant, &[format!("object-{number}").as_bytes()]);
            let value = Value::row(&(version, "hunter2"), None);
            let is_new = rows.insert(key.clone(), value.clone()).is_none();
            journal.put(key, value, is_new);
        }
    }

    fn versions(&self) -> Vec<u64> {
        let rows = self.0.lock().0.clone().into_values();
        Vec::from_iter(rows.map(|row| row.into_row::<(u64, String)>().unwrap().0.0))
    }
}

impl Contents for Rows {
    fn adopt(&self, records: Records) -> Option<()> {
        for (key, value) in records {
            self.0.lock().0.entry(key).or_insert(value);
        }
        Some(())
    }

    fn take_changes(&self) -> Changes {
        std::mem::take(&mut self.0.lock().1).into_changes()
    }

    fn take_everything(&self) -> Records {
        let (rows, journal) = &mut *self.0.lock();
        *journal = Journal::default();
        rows.clone().into_iter().collect()
    }

    fn save_positions(&self) {}

    fn size(&self) -> Size {
        let count = self.0.lock().0.len();
        Size {
            views: count,
            objects: count,
            bytes: 64 * count,
        }
    }
}

fn owner(node_name: &str, authority: &rcgen::Certificate) -> Owner {
    Owner::new(node_name, std::slice::from_ref(authority.der()))
}

fn authority() -> rcgen::Certificate {
    rcgen::generate_simple_self_signed([]).unwrap().cert
}

fn saver(folder: &Path, owner: &Owner, secret: &str) -> (Saver, Arc<Rows>) {
    let (key, rows) = (folder.join("key"), Arc::new(Rows::default()));
    fs::write(&key, secret).unwrap();
    let saver = Saver {
        store: Arc::new(Store::new(KeyLocation::new(Some(&key), folder)).unwrap()),
        contents: rows.clone(),
        folder: folder.to_owned(),
        owner: owner.clone(),
    };
    (saver, rows)
}

/// One run of a hub, which saves its rows at each of `versions`.
async fn fill(folder: &Path, owner: &Owner, versions: std::ops::RangeInclusive<u64>) {
    let (saver, rows) = saver(folder, owner, SECRET);
    let (mut database, _) = saver.load().await;
    for version in versions {
        rows.write(20, version);
        database = Some(saver.save(database).await.unwrap());
    }
}

/// The version that a new run finds, or why it finds nothing. It works on a copy, as sled may
/// hold a folder's lock for a moment after it is dropped.
async fn found(folder: &Path, owner: &Owner, secret: &str) -> Result<u64, String> {
    let copy = copy_of(folder);
    let (saver, rows) = saver(copy.path(), owner, secret);
    saver.load().await;
    match (saver.store.health(), &rows.versions()[..]) {
        (Health::Healthy, all @ [version, ..]) if all == [*version; 20] => Ok(*version),
        (Health::Degraded(cause), []) => Err(cause),
        other => panic!("neither whole nor reported: {other:?}"),
    }
}

fn copy_of(folder: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    database::copy_folder(folder, copy.path()).unwrap();
    copy
}

fn data_file(folder: &Path) -> PathBuf {
    manifest::Manifest::load(folder)
        .unwrap()
        .unwrap()
        .database_path(folder)
        .join("db")
}

async fn filled() -> (TempDir, Owner) {
    let (folder, owner) = (tempfile::tempdir().unwrap(), owner("edge-1", &authority()));
    fill(folder.path(), &owner, 1..=3).await;
    (folder, owner)
}

#[tokio::test]
async fn a_flipped_bit_or_a_cut_is_harmless_or_reported() {
    let (folder, owner) = filled().await;
    assert_eq!(found(folder.path(), &owner, SECRET).await, Ok(3));
    let good = fs::read(data_file(folder.path())).unwrap();
    let used = good.iter().rposition(|byte| *byte != 0).unwrap();
    let (mut random, mut reported) = (fastrand::Rng::with_seed(1), 0);
    for trial in 0..60 {
        let (mut bad, at) = (good.clone(), random.usize(..used));
        match trial % 3 {
            0 => bad.truncate(at),
            _ => bad[at] ^= 1 << random.u8(..8),
        }
        let damaged = copy_of(folder.path());
        fs::write(data_file(damaged.path()), bad).unwrap();
        match found(damaged.path(), &owner, SECRET).await {
            Ok(version) => assert_eq!(version, 3, "trial {trial} rolled back in silence"),
            Err(_) => reported += 1,
        }
    }
    assert!(reported >= 20, "only {reported} trials did any damage");
}

#[tokio::test]
async fn an_older_database_is_noticed_though_it_is_sound() {
    let (older, owner) = filled().await;
    let newer = copy_of(older.path());
    fill(newer.path(), &owner, 4..=4).await;
    assert_eq!(found(newer.path(), &owner, SECRET).await, Ok(4));
    fs::copy(newer.path().join("manifest"), older.path().join("manifest")).unwrap();
    assert!(
        found(older.path(), &owner, SECRET)
            .await
            .unwrap_err()
            .contains("rolled back")
    );
}

#[tokio::test]
async fn a_kill_between_the_flush_and_the_manifest_loses_nothing() {
    let (older, owner) = filled().await;
    let newer = copy_of(older.path());
    fill(newer.path(), &owner, 4..=4).await;
    fs::copy(older.path().join("manifest"), newer.path().join("manifest")).unwrap();
    assert_eq!(found(newer.path(), &owner, SECRET).await, Ok(4));
}

#[tokio::test]
async fn a_store_of_another_cluster_node_key_or_format_is_not_served() {
    let (folder, cluster) = (tempfile::tempdir().unwrap(), authority());
    let (folder, ours) = (folder.path(), owner("edge-1", &cluster));
    fill(folder, &ours, 1..=1).await;
    for other in [owner("edge-1", &authority()), owner("edge-2", &cluster)] {
        assert!(
            found(folder, &other, SECRET)
                .await
                .unwrap_err()
                .contains("another node or cluster")
        );
    }
    let rotating = Owner::new(
        "edge-1",
        &[authority().der().clone(), cluster.der().clone()],
    );
    assert_eq!(found(folder, &rotating, SECRET).await, Ok(1));
    let other_key = "another secret for tests";
    assert!(
        found(folder, &ours, other_key)
            .await
            .unwrap_err()
            .contains("another key")
    );
    crate::state_file::store(&folder.join("manifest"), 2, &()).unwrap();
    assert!(
        found(folder, &ours, SECRET)
            .await
            .unwrap_err()
            .contains("format 2")
    );
}

#[tokio::test]
async fn a_database_that_keeps_ending_the_process_is_given_up() {
    let (folder, owner) = filled().await;
    let mut manifest = manifest::Manifest::load(folder.path()).unwrap().unwrap();
    for (unfinished_loads, usable) in [(2, true), (3, false)] {
        manifest.unfinished_loads = unfinished_loads;
        manifest.store(folder.path()).unwrap();
        assert_eq!(found(folder.path(), &owner, SECRET).await.is_ok(), usable);
    }
}

#[tokio::test]
async fn a_sweeping_change_goes_into_a_new_database_whole() {
    let (folder, owner) = filled().await;
    let folder = copy_of(folder.path());
    let (saver, rows) = saver(folder.path(), &owner, SECRET);
    let (mut database, _) = saver.load().await;
    for (version, count, is_new) in [(4, 30, false), (5, LARGE_BATCH + 1, true)] {
        rows.write(count, version);
        let before = data_file(folder.path());
        database = Some(saver.save(database).await.unwrap());
        assert_eq!(data_file(folder.path()) != before, is_new);

        let copy = copy_of(folder.path());
        let (next, rows) = self::saver(copy.path(), &owner, SECRET);
        next.load().await;
        assert_eq!(rows.versions(), vec![version; count]);
    }
}

#[tokio::test]
async fn no_secret_is_on_disk_in_the_clear() {
    let (folder, _) = filled().await;
    let bytes = fs::read(data_file(folder.path())).unwrap();
    let holds = |text: &[u8]| bytes.windows(text.len()).any(|window| window == text);
    assert!(holds(b"object-1") && !holds(b"hunter2"));
}
