//! Hands each call to the gRPC service that it names.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::IpAddr;

use holdfast_core::pool::NodeName;
use http::{Request, Response};
use hyper::body::Incoming;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tower::util::BoxCloneSyncService;
use tower::{Service, ServiceExt};

/// A hub at the other end of a connection.
#[derive(Clone, Debug)]
pub struct Caller {
    pub node: NodeName,
    pub address: IpAddr,
}

impl Caller {
    /// Who made a call that came through the mesh.
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self, Status> {
        let caller = request.extensions().get::<Self>().cloned();
        caller.ok_or_else(|| Status::unauthenticated("the caller is not a hub"))
    }
}

/// What this hub offers its peers, by gRPC name.
#[derive(Default)]
pub struct Services(
    BTreeMap<&'static str, BoxCloneSyncService<Request<Incoming>, Response<Body>, Infallible>>,
);

impl Services {
    pub fn add<S>(&mut self, service: S)
    where
        S: Service<Request<Incoming>, Response = Response<Body>, Error = Infallible, Future: Send>,
        S: NamedService + Clone + Send + Sync + 'static,
    {
        self.0.insert(S::NAME, BoxCloneSyncService::new(service));
    }

    pub(super) async fn answer(
        &self,
        caller: Caller,
        mut request: Request<Incoming>,
    ) -> Result<Response<Body>, Infallible> {
        let name = request.uri().path().split('/').nth(1).unwrap_or_default();
        // A peer may be of a later release.
        let Some(service) = self.0.get(name).cloned() else {
            return Ok(Status::unimplemented("this hub has no such service").into_http());
        };
        request.extensions_mut().insert(caller);
        service.oneshot(request).await
    }
}
