//! Who is asking, and whether it may open another request.
//!
//! Only the API server says whose a token is. An answer's status does not: some requests are
//! answered before authentication.

mod caller;
mod review;
mod shares;
mod turn;

use std::sync::Arc;

pub(crate) use self::caller::{Caller, Credential, bearer_token};
use self::review::Reviews;
use self::shares::{Holder, Shares};
pub(crate) use self::turn::Turn;
use crate::answer::Refusal;
use crate::cache::{Credentials, Identity};
use crate::listener::Arrival;
use crate::uplink::Channel;

pub(crate) struct Access {
    credentials: Arc<Credentials>,
    reviews: Reviews,
    shares: Shares,
}

impl Access {
    /// `channel` carries no certificate.
    pub(crate) fn new(credentials: Arc<Credentials>, channel: Channel) -> Self {
        Self {
            reviews: Reviews::new(credentials.clone(), channel),
            shares: Shares::default(),
            credentials,
        }
    }

    /// `loaded` completes once the known tokens have been read from disk.
    pub(crate) async fn admit(
        &self,
        arrival: &Arrival,
        loaded: impl Future<Output = ()>,
    ) -> Result<Caller, Refusal> {
        let credential = Credential::of(arrival.peer, &arrival.head.headers);
        let (mut identity, mut is_proven) = (None, true);
        if let Credential::Bearer(bearer) = credential {
            loaded.await;
            let known = self.credentials.holder(bearer);
            identity = known.map(|known| known.identity);
            if !known.is_some_and(|known| known.is_proven) {
                let _slot = self.enter(Holder::InReview(arrival.address()))?;
                let reviewed = Box::pin(self.reviews.identify(bearer, &arrival.head.headers)).await;
                is_proven = reviewed.is_some();
                identity = self.credentials.holder(bearer).map(|known| known.identity);
            }
        } else if credential == Credential::Node {
            identity = Some(Identity::Node);
        }
        let slot = self.enter(match identity {
            Some(Identity::Node) if arrival.upgrade.is_none() => Holder::Kubelet,
            Some(identity) => Holder::Known(identity),
            None if credential == Credential::Technician => Holder::Technician,
            None => Holder::Stranger(arrival.address()),
        })?;
        if identity.is_some() || credential == Credential::Technician {
            arrival.connection.belongs_to(slot.name());
        }
        Ok(Caller::new(credential, identity, is_proven, slot))
    }

    fn enter(&self, holder: Holder) -> Result<shares::Slot, Refusal> {
        self.shares.enter(holder, || match holder {
            Holder::Kubelet => crate::listener::NODE.into(),
            Holder::Technician => "site.kubeconfig".into(),
            Holder::Known(identity) => self.credentials.name_of(identity),
            Holder::InReview(address) => format!("a client at {address} with unknown tokens"),
            Holder::Stranger(address) => format!("an unidentified client at {address}"),
        })
    }
}
