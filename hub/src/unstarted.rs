//! Tells a delegate which pods this node may have started without the cloud's knowing.
//!
//! The controller frees any other pod that is bound here and has no status, for it never arrived.

use std::sync::Arc;

use holdfast_proto::peer::unstarted_server::{Unstarted, UnstartedServer};
use holdfast_proto::peer::{PodUids, Question};
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use crate::cache::Cache;
use crate::mesh::{Caller, Services};
use crate::pool::SiteStatus;
use crate::uplink::Uplink;

pub(crate) struct Witness {
    pub(crate) node_name: String,
    pub(crate) cache: Arc<Cache>,
    pub(crate) site: watch::Receiver<SiteStatus>,
    pub(crate) settled_uplink: watch::Receiver<Uplink>,
}

impl Witness {
    pub(crate) fn offer(self, services: &mut Services) {
        services.add(UnstartedServer::new(self));
    }

    /// `None` unless every pod of the kubelet's can be read.
    fn uids(&self) -> Option<Vec<String>> {
        let (listing, mut uids) = (self.cache.views.pods_on(&self.node_name)?, Vec::new());
        for (_, stored) in listing.members() {
            let pod = listing.parse(stored)?;
            if pod["spec"]["nodeName"] == self.node_name && pod["status"]["startTime"].is_null() {
                uids.push(pod["metadata"]["uid"].as_str()?.to_owned());
            }
        }
        Some(uids)
    }
}

#[tonic::async_trait]
impl Unstarted for Witness {
    async fn list(&self, request: Request<Question>) -> Result<Response<PodUids>, Status> {
        let caller = Caller::of(&request)?.node;
        if !self.site.borrow().has_member(&caller) {
            return Err(Status::permission_denied(
                "the caller is not a member of this pool",
            ));
        }
        if *self.settled_uplink.borrow() == Uplink::Up {
            return Err(Status::failed_precondition(
                "new pods may still reach the kubelet",
            ));
        }
        let uids = self
            .uids()
            .ok_or_else(|| Status::unavailable("the kubelet's pods are not cached"))?;
        Ok(Response::new(PodUids { uids }))
    }
}
