//! The way to the API server that the hub takes, for the commands that change the node.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::Api;

use super::add_ons::AddOns;
use super::error::Error;
use super::kubelet::Environment;
use crate::config::Server;
use crate::config::kubeconfig::Kubeconfig;
use crate::node_credential::{NAME_VARIABLE, NodeCredential};
use crate::uplink::Upstream;

const API_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Connection {
    pub kubeconfig: Kubeconfig,
    pub credential: Arc<NodeCredential>,
    pub upstream: Upstream,
}

impl Connection {
    /// It takes its proxy from `environment`, since sudo drops the operator's.
    pub fn open(
        path: &Path,
        name: Option<&str>,
        servers: Vec<Server>,
        environment: &Environment,
    ) -> Result<Self, Error> {
        let kubeconfig = Kubeconfig::load_in(path, |name| environment.get(name).cloned())?;
        let credential = NodeCredential::new(path, &kubeconfig, name)?;
        let credential = match (name, environment.get(NAME_VARIABLE)) {
            (None, Some(name)) if credential.kubelets_certificate_expires().is_none() => {
                NodeCredential::new(path, &kubeconfig, Some(name))?
            }
            _ => credential,
        };
        let credential = Arc::new(credential);
        let upstream = Upstream::start(&kubeconfig, servers, credential.clone());
        Ok(Self {
            upstream: upstream.map_err(|cause| Error::Unfit(cause.to_string()))?,
            kubeconfig,
            credential,
        })
    }

    /// The error says why that failed.
    pub async fn read_own_node(&self) -> Result<(), String> {
        self.credential.refresh(&self.kubeconfig).await?;
        let nodes = Api::<Node>::all(self.upstream.node_client());
        match tokio::time::timeout(API_TIMEOUT, nodes.get(self.credential.node_name())).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(kube::Error::Api(refusal))) => Err(refusal.message),
            Ok(Err(cause)) => Err(self.upstream.server().err().unwrap_or(cause.to_string())),
            Err(_) => Err("no answer".into()),
        }
    }

    /// Runs the kubeconfig's plugin again if that is due.
    pub async fn add_ons(&self) -> Result<AddOns, Error> {
        (self.credential.refresh(&self.kubeconfig).await).map_err(Error::Unfit)?;
        Ok(AddOns {
            client: self.upstream.node_client(),
            node: self.credential.node_name().to_owned(),
        })
    }
}
