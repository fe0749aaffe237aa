//! The open connections of one listener, and which of them goes when it is full.
//!
//! Turning the newcomer away would let whoever came first keep everyone else out. So the client
//! with the most connections loses its oldest.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(super) const MAX_CONNECTIONS: usize = 1024;
/// The owner whose connections are never closed for room.
pub(crate) const NODE: &str = "the kubelet";

/// One connection.
pub(crate) struct Occupant {
    pub(super) address: IpAddr,
    pub(super) evicted: CancellationToken,
    owner: OnceLock<Arc<str>>,
}

#[derive(Clone, Default)]
pub(super) struct Occupancy(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    /// Oldest first.
    open: BTreeMap<u64, Arc<Occupant>>,
    accepted: u64,
    /// Whether a client has been named in the log since the listener last had room to spare.
    is_reported: bool,
}

/// Keeps a connection in its table.
pub(super) struct Place {
    pub(super) occupant: Arc<Occupant>,
    number: u64,
    table: Occupancy,
}

/// Pods on the host's network share an address, so it counts only until a credential has been shown.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Client<'a> {
    Named(&'a str),
    At(IpAddr),
}

impl Occupant {
    /// The first identity that uses a connection answers for it.
    pub(crate) fn belongs_to(&self, owner: &Arc<str>) {
        self.owner.get_or_init(|| owner.clone());
    }

    fn client(&self) -> Client<'_> {
        let owner = self.owner.get();
        owner.map_or(Client::At(self.address), |owner| Client::Named(owner))
    }
}

impl Occupancy {
    pub(super) fn admit(&self, address: IpAddr) -> Place {
        let occupant = Arc::new(Occupant {
            address: address.to_canonical(),
            evicted: CancellationToken::new(),
            owner: OnceLock::new(),
        });
        let mut table = self.0.lock();
        table.accepted += 1;
        let number = table.accepted;
        table.open.insert(number, occupant.clone());
        if table.open.len() > MAX_CONNECTIONS {
            table.evict();
        } else if table.open.len() < MAX_CONNECTIONS / 2 {
            table.is_reported = false;
        }
        Place {
            occupant,
            number,
            table: self.clone(),
        }
    }
}

impl Table {
    fn evict(&mut self) -> Option<()> {
        let mut clients = HashMap::<Client<'_>, (usize, u64)>::new();
        for (number, occupant) in &self.open {
            clients.entry(occupant.client()).or_insert((0, *number)).0 += 1;
        }
        clients.remove(&Client::Named(NODE));
        let (client, (count, oldest)) = (clients.into_iter())
            .max_by_key(|(_, (count, oldest))| (*count, std::cmp::Reverse(*oldest)))?;
        let client = match client {
            Client::Named(name) => name.to_owned(),
            Client::At(address) => format!("an unidentified client at {address}"),
        };
        if !std::mem::replace(&mut self.is_reported, true) {
            tracing::warn!(
                client,
                connections = count,
                "a listener is full; the client with the most connections loses its oldest"
            );
        }
        self.open.remove(&oldest)?.evicted.cancel();
        Some(())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.table.0.lock().open.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_with_the_most_connections_loses_its_oldest_and_the_kubelet_none() {
        let (table, address) = (Occupancy::default(), IpAddr::from([169, 254, 2, 1]));
        let open = |owner: Option<&str>, count| {
            let places = Vec::from_iter((0..count).map(|_| table.admit(address)));
            for (place, owner) in places.iter().zip(owner.into_iter().cycle()) {
                place.occupant.belongs_to(&owner.into());
            }
            places
        };
        let evicted = |places: &[Place]| {
            let is_evicted = |at: &usize| places[*at].occupant.evicted.is_cancelled();
            Vec::from_iter((0..places.len()).filter(is_evicted))
        };
        let (kubelet, modest) = (open(Some(NODE), 600), open(Some("modest"), 4));
        let (greedy, idle) = (open(Some("greedy"), 300), open(None, 120));
        let newcomers = open(None, 2);
        assert_eq!(evicted(&greedy), [0, 1]);
        let flood = open(None, 2000);
        assert!(evicted(&kubelet).is_empty() && evicted(&modest).is_empty());
        assert_eq!((evicted(&idle).len(), evicted(&newcomers).len()), (120, 2));
        assert!(!flood[1999].occupant.evicted.is_cancelled());
        assert_eq!(table.0.lock().open.len(), MAX_CONNECTIONS);
    }
}
