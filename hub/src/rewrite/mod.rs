//! What the hub changes in objects as it serves them. The cache holds them unchanged.

mod evictions;
mod gathering;
mod overlay;
mod routing;

use std::sync::Arc;

pub(crate) use self::evictions::Evictions;
pub(crate) use self::overlay::Overlay;
pub(crate) use self::routing::Router;
use crate::answer::{Answer, Refusal};
use crate::request::Request;

pub(crate) struct Rewriters {
    /// `None` if pods are not led to the hub.
    pub(crate) overlay: Option<Overlay>,
    pub(crate) router: Arc<Router>,
    pub(crate) evictions: Evictions,
}

impl Rewriters {
    pub(crate) async fn apply(
        &self,
        request: &Request,
        mut answer: Answer,
    ) -> Result<Answer, Refusal> {
        if let Some(overlay) = self.overlay.filter(|_| Overlay::wants(request)) {
            answer.content = Box::pin(overlay.apply(answer.content)).await?;
        }
        if Router::wants(request) {
            answer.content = Box::pin(self.router.apply(request, answer.content)).await?;
        }
        if Evictions::wants(request) {
            answer.content = Box::pin(self.evictions.apply(request, answer.content)).await?;
        }
        Ok(answer)
    }
}
