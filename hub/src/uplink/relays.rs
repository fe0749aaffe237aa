//! The peers that may relay for this hub.

use std::io;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::net::TcpStream;

/// Asks the named peer for a connection to the API server at the given address.
pub(crate) type Connector =
    Arc<dyn Fn(Arc<str>, String) -> BoxFuture<'static, io::Result<TcpStream>> + Send + Sync>;

/// The peers that may relay for this hub.
#[derive(Clone)]
pub(crate) struct Relays {
    /// The likeliest first.
    pub(crate) peers: Vec<Arc<str>>,
    pub(crate) connector: Connector,
}

impl Relays {
    /// Every other turn is the likeliest peer's.
    pub(super) fn choose(&self, turn: usize, in_use: Option<&str>) -> Option<Arc<str>> {
        let others = Vec::from_iter(self.peers.iter().filter(|it| Some(&***it) != in_use));
        let place = if turn.is_multiple_of(2) {
            0
        } else {
            (turn / 2 + 1).checked_rem(others.len())?
        };
        others.get(place).copied().cloned()
    }
}
