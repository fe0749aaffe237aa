//! What the hub changes in objects as it serves them. The cache holds them unchanged.

mod evictions;
mod gathering;
mod overlay;
mod own_pods;
mod proxied;
mod routing;
mod site_leases;
mod taint_order;

use std::sync::Arc;

pub(crate) use self::evictions::Evictions;
pub(crate) use self::overlay::Overlay;
pub(crate) use self::own_pods::{OwnPods, Registries};
pub(crate) use self::routing::Router;
use crate::answer::{Answer, Content, Refusal};
use crate::request::Request;
use crate::site_log::SiteLeases;
use crate::taint_barrier::TaintBarrier;

pub(crate) struct Rewriters {
    /// `None` if pods are not led to the hub.
    pub(crate) overlay: Option<Arc<Overlay>>,
    pub(crate) router: Arc<Router>,
    pub(crate) evictions: Evictions,
    pub(crate) own_pods: OwnPods,
    pub(crate) site_leases: SiteLeases,
    pub(crate) taint_barrier: TaintBarrier,
}

impl Rewriters {
    pub(crate) async fn apply(
        &self,
        request: &Request,
        mut answer: Answer,
    ) -> Result<Answer, Refusal> {
        if request.caller.is_technician() {
            return Ok(answer);
        }
        taint_order::apply(&self.taint_barrier, request, &mut answer.content);
        let is_of_own_pods = Evictions::wants(request);
        // First, since it adds events, and the others must see those too.
        if is_of_own_pods {
            answer.content = Box::pin(self.own_pods.apply(request, answer.content)).await?;
        }
        if let Some((overlay, subject)) = self.overlay.as_ref().zip(Overlay::subject(request)) {
            answer.content = match answer.content {
                Content::Object(single) => Content::Object(overlay.apply_to_one(subject, single)),
                other => Box::pin(overlay.clone().apply(subject, other)).await?,
            };
        }
        if Router::wants(request) {
            answer.content = Box::pin(self.router.apply(request, answer.content)).await?;
        }
        if site_leases::wants(request) {
            let applying = site_leases::apply(&self.site_leases, request, answer.content);
            answer.content = Box::pin(applying).await?;
        }
        if is_of_own_pods {
            answer.content = Box::pin(self.evictions.apply(request, answer.content)).await?;
        }
        Ok(answer)
    }
}
