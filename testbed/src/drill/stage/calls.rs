//! Calls the Services that a drill's expectations name, from the nodes that they name.

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Service;
use kube::Api;

use super::{STEP_TIMEOUT, Stage};
use crate::drill::history::Call;
use crate::drill::world::World;

impl Stage<'_> {
    /// Returns once each Service has answered, so that every later gap is the drill's doing.
    pub(super) async fn start_calls(&mut self) -> Result<()> {
        let mut calls = Vec::new();
        for (service, nodes) in self.drill.services_called() {
            for node in self.resolve(nodes)? {
                let members = &self.drill.nodes;
                ensure!(
                    members.iter().any(|it| it.name == node && it.real),
                    "only a real node can call the service {service}; list {node} under `topology.real`"
                );
                let service = service.to_owned();
                calls.push(Call { service, node });
            }
        }
        calls.sort();
        calls.dedup();
        for call in &calls {
            let url = self.url_of(&call.service).await?;
            (self.observer).keep_calling(self.cluster.clone(), call.clone(), url);
        }
        let all_answer = |world: &World| {
            let silent = (calls.iter()).find(|call| world.answers.get(call) != Some(&true));
            silent.map_or(Ok(()), |Call { service, node }| {
                Err(format!("the service {service} does not answer from {node}"))
            })
        };
        self.recorder.until(STEP_TIMEOUT, all_answer).await
    }

    async fn url_of(&self, name: &str) -> Result<String> {
        let services = Api::<Service>::namespaced(self.client.clone(), &self.names.namespace());
        let service = services.get_opt(name).await?.with_context(|| {
            format!("there is no service named `{name}`; add it to `workload.manifests`")
        })?;
        let address = service.spec.and_then(|spec| {
            let port = u16::try_from(spec.ports?.first()?.port).ok()?;
            Some(std::net::SocketAddr::new(
                spec.cluster_ip?.parse().ok()?,
                port,
            ))
        });
        let address = address.ok_or(anyhow!("the service {name} has no cluster IP or no port"))?;
        Ok(format!("http://{address}/"))
    }
}
