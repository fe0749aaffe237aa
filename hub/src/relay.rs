//! Reaches the API server through a peer, and lets peers do so, where the pool has `spec.relay`.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use futures::FutureExt;
use holdfast_core::pool::NodeName;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::mesh::{PassageHandler, PassageRequest};
use crate::pool::Surveyor;
use crate::sharing::Sharing;
use crate::supervisor;
use crate::uplink::{Relays, Upstream};

/// A hub has four at rest, and more for probes, downloads and exec.
const MOST_FOR_ONE: usize = 32;
const MOST: usize = 768;

/// How many connections this hub carries for each peer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Carried(Arc<Mutex<BTreeMap<NodeName, Arc<()>>>>);

impl Carried {
    pub(crate) fn peers(&self) -> Vec<String> {
        let carried = self.0.lock();
        let busy = carried.iter().filter(|it| Arc::strong_count(it.1) > 1);
        busy.map(|(peer, _)| peer.to_string()).collect()
    }

    /// The connection counts until the ticket is dropped.
    fn admit(&self, peer: &NodeName) -> Option<Arc<()>> {
        let mut carried = self.0.lock();
        carried.retain(|_, tickets| Arc::strong_count(tickets) > 1);
        let total: usize = carried.values().map(|it| Arc::strong_count(it) - 1).sum();
        let tickets = carried.entry(peer.clone()).or_default();
        (total < MOST && Arc::strong_count(tickets) <= MOST_FOR_ONE).then(|| tickets.clone())
    }
}

/// Returns what answers the peers.
pub(crate) fn start(
    own: NodeName,
    upstream: Upstream,
    sharing: Sharing,
    surveyor: Surveyor,
) -> (PassageHandler, Carried) {
    supervisor::essential(
        "relays",
        offer_relays(own, upstream.clone(), sharing.clone(), surveyor),
    );
    let carried = Carried::default();
    let counted = carried.clone();
    let handler = move |request| {
        supervisor::short_lived(answer(
            request,
            upstream.clone(),
            sharing.clone(),
            counted.clone(),
        ));
    };
    (Arc::new(handler), carried)
}

/// The leader has an uplink if any voter has. A peer that is relayed itself names its relay.
async fn offer_relays(own: NodeName, upstream: Upstream, mut sharing: Sharing, surveyor: Surveyor) {
    let (adviser, mut advice) = watch::channel(String::new());
    let connector = Arc::new(move |peer: Arc<str>, server: String| {
        let (surveyor, adviser) = (surveyor.clone(), adviser.clone());
        async move {
            let link = surveyor
                .link_to(&peer)
                .await
                .ok_or(io::ErrorKind::NotFound)?;
            link.passage(&server).await?.map_err(|advised| {
                if !advised.is_empty() || *adviser.borrow() == *peer {
                    adviser.send_replace(advised);
                }
                io::Error::other(format!("{peer} does not relay"))
            })
        }
        .boxed()
    });
    loop {
        let (site, advised) = (
            sharing.site.borrow().clone(),
            advice.borrow_and_update().clone(),
        );
        let mut peers = Vec::from_iter(site.members.iter().filter(|it| *it != own.as_str()));
        peers.sort_by_key(|it| {
            (
                site.dead.contains(it),
                **it != advised,
                site.leader.as_ref() != Some(it),
            )
        });
        let relays = Relays {
            peers: peers.into_iter().map(|it| it.as_str().into()).collect(),
            connector: connector.clone(),
        };
        upstream.use_relays(Some(relays).filter(|it| sharing.relays() && !it.peers.is_empty()));
        tokio::select! {
            () = sharing.changed() => {}
            Ok(()) = advice.changed() => {}
        }
    }
}

async fn answer(
    request: PassageRequest,
    upstream: Upstream,
    mut sharing: Sharing,
    carried: Carried,
) -> io::Result<()> {
    let peer = request.caller.node.clone();
    let Some(ticket) = sharing
        .relays_for(&peer)
        .then(|| carried.admit(&peer))
        .flatten()
    else {
        return request.refuse("").await;
    };
    // On the pods' thread, so that no roll call waits behind a peer's download.
    let (runtime, dialler, wanted) = (
        upstream.as_caller().runtime(),
        upstream.clone(),
        request.destination.clone(),
    );
    let opening = {
        let _there = runtime.enter();
        supervisor::short_lived(async move { dialler.open_for_peer(&wanted).await })
    };
    let Some(carrier) = opening.await? else {
        let relay = upstream.relay().borrow().clone();
        return request.refuse(relay.as_deref().unwrap_or_default()).await;
    };
    let stream = request.admit().await?.into_std()?;
    let _there = runtime.enter();
    let stream = TcpStream::from_std(stream)?;
    supervisor::short_lived(async move {
        let _ticket = ticket;
        let revoked = async {
            while sharing.relays_for(&peer) {
                sharing.changed().await;
            }
        };
        tokio::select! {
            () = carrier.carry(stream) => {}
            () = revoked => {}
        }
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_peer_cannot_take_all_connections() {
        let (carried, greedy) = (Carried::default(), "greedy".into());
        let tickets = Vec::from_iter(std::iter::from_fn(|| carried.admit(&greedy)));
        assert_eq!(
            (tickets.len(), carried.peers()),
            (MOST_FOR_ONE, vec!["greedy".into()])
        );
        let others = (0..1000).filter_map(|nth| carried.admit(&nth.to_string().as_str().into()));
        assert_eq!(Vec::from_iter(others).len(), MOST - MOST_FOR_ONE);
        drop(tickets);
        assert!(carried.peers().is_empty());
    }
}
