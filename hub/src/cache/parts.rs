//! Puts the cache's parts together, and speaks for all of them to the store and the operator.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::credentials::Credentials;
use super::documents::Documents;
use super::objects::Objects;
use super::outbox::Outbox;
use super::room::Limits;
use super::views::Views;
use super::{saving, table};
use crate::store::{Changes, Contents, Health, Kind, Records, Size, Store};

pub(crate) struct Cache {
    pub(crate) objects: Arc<Objects>,
    pub(crate) views: Arc<Views>,
    pub(crate) documents: Arc<Documents>,
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) outbox: Arc<Outbox>,
    store: Arc<Store>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CacheStatus {
    #[serde(flatten)]
    pub(crate) health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    discarded: Option<String>,
    pub(crate) views: usize,
    pub(crate) objects: usize,
    pub(crate) bytes: usize,
    pub(crate) queued_events: usize,
    /// When the API server last confirmed any of it.
    pub(crate) confirmed: Option<Timestamp>,
    /// Whether there are changes that are not on disk yet.
    pub(crate) unsaved: bool,
}

impl Cache {
    pub(crate) fn new(store: Arc<Store>, limits: Limits) -> Self {
        let objects = Arc::new(Objects::new(store.clone()));
        let credentials = Arc::new(Credentials::new(store.clone()));
        let documents = Arc::new(Documents::new(store.clone(), credentials.clone()));
        let views = Views::new(
            store.clone(),
            limits,
            objects.clone(),
            documents.clone(),
            credentials.clone(),
        );
        Self {
            objects,
            views: Arc::new(views),
            documents,
            credentials,
            outbox: Arc::new(Outbox::new(store.clone())),
            store,
        }
    }

    /// Returns once the first attempt to read the store is over.
    pub(crate) async fn loaded(&self) {
        self.store.loaded().await;
    }

    pub(crate) fn status(&self) -> CacheStatus {
        let health = match self.store.health() {
            Health::Healthy => (self.views.shortage()).map_or(Health::Healthy, Health::Degraded),
            other => other,
        };
        let size = self.size();
        CacheStatus {
            health,
            discarded: self.store.discarded(),
            views: size.views,
            objects: size.objects,
            bytes: size.bytes,
            confirmed: size.confirmed,
            queued_events: self.outbox.len(),
            unsaved: self.store.is_unsaved(),
        }
    }
}

impl Contents for Cache {
    fn adopt(&self, mut records: Records) -> Option<()> {
        let events = table::read(&mut records, Kind::Event)?;
        let grants = table::read(&mut records, Kind::Grant)?;
        let tokens = table::read(&mut records, Kind::Token)?;
        let documents = table::read(&mut records, Kind::Document)?;
        let views = saving::read(records)?;
        let (denials, was_online) = (self.credentials.denials(), !views.is_empty());
        self.credentials.adopt(tokens, grants, &denials);
        self.documents.adopt(documents, &denials);
        self.views.adopt(views, &denials);
        // For the sake of an older store that may yet be read.
        if was_online {
            self.credentials.lose_track_of_denials();
        }
        self.outbox.adopt(events);
        Some(())
    }

    fn take_changes(&self) -> Changes {
        self.views.record_missing();
        let mut changes = self.views.take_changes();
        changes.extend(self.documents.take_changes());
        changes.extend(self.credentials.take_changes());
        changes.extend(self.outbox.take_changes());
        changes
    }

    fn take_everything(&self) -> Records {
        let mut records = self.views.take_everything();
        records.extend(self.documents.take_everything());
        records.extend(self.credentials.take_everything());
        records.extend(self.outbox.take_everything());
        records
    }

    fn save_positions(&self) {
        self.views.save_positions();
    }

    fn size(&self) -> Size {
        Size {
            views: self.views.len(),
            objects: self.objects.len(),
            bytes: self.objects.bytes(),
            confirmed: self.views.last_confirmed(),
        }
    }
}
