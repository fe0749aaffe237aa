//! A store that cannot be read at the start.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::rig::{Rows, Site, until};
use crate::store::error::Error;
use crate::store::saver::may_set_aside;
use crate::store::*;

struct Hub {
    store: Arc<Store>,
    rows: Arc<Rows>,
    is_online: watch::Sender<bool>,
    stop: CancellationToken,
    saving: JoinHandle<()>,
}

impl Hub {
    async fn start(site: &Site) -> Self {
        let store = Arc::new(Store::new(site.key()).unwrap());
        let rows = Arc::new(Rows::default());
        let saver = Saver {
            store: store.clone(),
            contents: rows.clone(),
            folder: site.path("cache"),
            owner: site.owner.clone(),
        };
        let ((is_online, uplink), stop) = (watch::channel(false), CancellationToken::new());
        let saving = crate::supervisor::short_lived(saver.run(uplink, |up| *up, stop.clone()));
        store.loaded().await;
        Self {
            store,
            rows,
            is_online,
            stop,
            saving,
        }
    }

    async fn save(&self, numbers: std::ops::Range<usize>, version: u64) {
        self.rows.write(numbers, version);
        self.store.note(Change::Urgent);
        until("the save", || !self.store.is_unsaved()).await;
    }

    async fn until_healthy(&self) {
        until("health", || self.store.health() == Health::Healthy).await;
    }

    async fn stop(self) {
        self.stop.cancel();
        self.saving.await.unwrap();
    }
}

/// Has each read of `file` fail, and returns what undoes that.
fn obstruct(site: &Site, file: PathBuf, with_folder: bool) -> impl FnOnce() + use<> {
    let kept = site.path("kept");
    fs::rename(&file, &kept).unwrap();
    if with_folder {
        fs::create_dir(&file).unwrap();
    }
    move || {
        let _ = fs::remove_dir(&file);
        fs::rename(kept, file).unwrap();
    }
}

#[tokio::test]
async fn what_cannot_be_read_offline_is_kept_and_merged_when_it_can() {
    let faults = (0..3).flat_map(|file| [(file, true), (file, false)]);
    futures::future::join_all(faults.map(|(file, with_folder)| async move {
        let site = Site::filled();
        let files = [
            site.database().join("db"),
            site.path("cache/manifest"),
            site.path("cache.key"),
        ];
        let mend = obstruct(&site, files[file].clone(), with_folder);
        // More starts than a database that ends the process is given.
        for start in 0..4 {
            let hub = Hub::start(&site).await;
            assert!(matches!(hub.store.health(), Health::Degraded(_)));
            assert_eq!(hub.rows.versions(), vec![9; start], "{file}");
            hub.save(19 + start..20 + start, 9).await;
            hub.stop().await;
        }
        let hub = Hub::start(&site).await;
        mend();
        hub.until_healthy().await;
        let merged = [vec![3; 19], vec![9; 4]].concat();
        assert_eq!(
            (hub.rows.versions(), hub.store.discarded()),
            (merged.clone(), None)
        );
        hub.stop().await;
        assert_eq!(site.load().unwrap().1.versions(), merged);
        assert!(!site.path("cache/interim").exists() && !site.path("cache/damaged").exists());
    }))
    .await;
}

#[tokio::test]
async fn a_damaged_store_is_set_aside_once_the_cloud_refills_the_cache() {
    let site = Site::filled();
    let database = site.database();
    fs::write(database.join("db"), "rubble").unwrap();
    let hub = Hub::start(&site).await;
    hub.is_online.send_replace(true);
    hub.save(0..10, 4).await;
    hub.save(10..20, 4).await;
    assert!(database.exists() && hub.store.health() != Health::Healthy);

    *hub.rows.confirmed.lock() = Some(jiff::Timestamp::now());
    hub.until_healthy().await;
    hub.stop().await;
    assert!(
        site.path("cache/damaged")
            .join(database.file_name().unwrap())
            .exists()
    );
    assert_eq!(site.found(), Ok(4));
}

#[test]
fn an_unreadable_key_is_set_aside_with_its_store_and_never_overwritten() {
    let site = Site::filled();
    let (mut volume, rows) = site.load().unwrap();
    (volume.database, volume.sealer) = (None, None);
    fs::write(site.path("cache.key"), "rubble").unwrap();
    assert!(volume.save(&rows, pace::Urgency::Prompt).is_err());
    volume.set_aside().unwrap();
    volume.save(&rows, pace::Urgency::Prompt).unwrap();
    assert_eq!(fs::read(site.path("cache.key.damaged")).unwrap(), b"rubble");
    assert_eq!(site.found(), Ok(3));
}

#[test]
fn a_store_is_given_up_only_for_a_cloud_that_refills_it() {
    let (passing, lasting) = (Error::Disk(String::new()), Error::Damaged(String::new()));
    for (cause, seconds_online, is_refilling, expected) in [
        (&lasting, None, true, false),
        (&lasting, Some(999), false, false),
        (&lasting, Some(0), true, true),
        (&passing, Some(29), true, false),
        (&passing, Some(30), true, true),
        (&passing, None, true, false),
    ] {
        let online_for = seconds_online.map(Duration::from_secs);
        assert_eq!(may_set_aside(cause, online_for, is_refilling), expected);
    }
}
