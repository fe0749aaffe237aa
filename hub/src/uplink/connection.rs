//! One channel's connections: as few as will carry its requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use hyper::client::conn::http2::SendRequest;
use parking_lot::Mutex;
use rustls::sign::CertifiedKey;

use super::socket::{Mark, Pulse, Route};
use crate::body::Body;

/// The API server allows 100 by default, and a request past that would wait behind watches.
const STREAMS_PER_CONNECTION: usize = 90;
/// How long a connection is avoided after a request has waited behind its download.
const BACKLOG_MEMORY: Duration = Duration::from_secs(60);

/// Each open stream holds a reference, which is how they are counted.
pub(super) struct Connection {
    pub(super) sender: SendRequest<Body>,
    pub(super) route: Arc<Route>,
    pub(super) pulse: Arc<Pulse>,
    /// When a request last waited behind a download.
    pub(super) backlog: Mark,
    key: Option<Arc<CertifiedKey>>,
    errors_in_a_row: AtomicU32,
}

impl Connection {
    pub(super) fn new(
        sender: SendRequest<Body>,
        route: Arc<Route>,
        pulse: Arc<Pulse>,
        key: Option<Arc<CertifiedKey>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            sender,
            route,
            pulse,
            backlog: Mark::default(),
            key,
            errors_in_a_row: AtomicU32::new(0),
        })
    }

    /// Returns how many answers in a row have been errors.
    pub(super) fn count_answer(&self, is_error: bool) -> u32 {
        if !is_error {
            self.errors_in_a_row.store(0, Ordering::Relaxed);
            return 0;
        }
        (self.errors_in_a_row.fetch_add(1, Ordering::Relaxed)).saturating_add(1)
    }

    fn is_backlogged(&self) -> bool {
        (self.backlog.last()).is_some_and(|last| last.elapsed() < BACKLOG_MEMORY)
    }
}

#[derive(Default)]
pub(super) struct Connections(Mutex<Vec<Arc<Connection>>>);

impl Connections {
    /// The one for the next request; `None` if a new one is needed. A download on a thin link
    /// queues seconds of data ahead of later answers, so it is worth one more connection.
    pub(super) fn choose(&self, key: Option<&Arc<CertifiedKey>>) -> Option<Arc<Connection>> {
        let mut connections = self.0.lock();
        connections.retain(|connection| {
            !connection.sender.is_closed()
                && connection.route.is_in_use()
                && connection.key.as_ref().map(Arc::as_ptr) == key.map(Arc::as_ptr)
        });
        let mut with_room = (connections.iter())
            .filter(|connection| Arc::strong_count(connection) <= STREAMS_PER_CONNECTION);
        let clear = with_room.clone().find(|one| !one.is_backlogged());
        clear.or_else(|| with_room.nth(1)).cloned()
    }

    pub(super) fn add(&self, connection: Arc<Connection>) {
        self.0.lock().push(connection);
    }

    /// Its open streams go on.
    pub(super) fn retire(&self, connection: &Arc<Connection>) {
        (self.0.lock()).retain(|other| !Arc::ptr_eq(other, connection));
    }

    pub(super) fn retire_all(&self) {
        self.0.lock().clear();
    }
}
