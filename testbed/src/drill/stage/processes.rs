//! Kills, starts, freezes and thaws processes.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::api::ListParams;

use super::{STEP_TIMEOUT, Stage};
use crate::drill::file::{Component, Verb};
use crate::{CLOUD, Process, wait};

const CTRL_NAMESPACE: &str = "holdfast-system";
const CTRL_REPLICAS: [Process; 2] = [Process::Ctrl(0), Process::Ctrl(1)];

impl Stage<'_> {
    pub(super) async fn signal(&self, verb: Verb, host: &str, process: Process) -> Result<()> {
        let cluster = self.cluster;
        let before = cluster.process(host, process).await?;
        let stops = matches!(verb, Verb::Kill | Verb::Freeze);
        ensure!(
            before.running || !stops,
            "no effect: {process:?} on {host} was not running"
        );
        match verb {
            Verb::Kill => cluster.kill(host, process).await?,
            Verb::Start if before.running => {}
            Verb::Start => cluster.start_process(host, process).await?,
            Verb::Restart => cluster.restart(host, process).await?,
            Verb::Freeze => cluster.freeze(host, process).await?,
            Verb::Thaw => cluster.thaw(host, process).await?,
        }
        let after = cluster.process(host, process).await?;
        let works = (after.running && !after.frozen)
            || (stops && process == Process::Hub && self.hub_answers(host).await);
        ensure!(works != stops, "no effect on {process:?} on {host}");
        Ok(())
    }

    pub(super) async fn signal_cloud(&self, verb: Verb, component: Component) -> Result<()> {
        let processes = match component {
            Component::Ctrl => CTRL_REPLICAS.to_vec(),
            Component::LeadingCtrl => vec![self.leading_ctrl().await?],
            Component::ControllerManager => vec![Process::ControllerManager],
            Component::ApiServer => vec![Process::ApiServer],
            Component::Etcd => vec![Process::Etcd],
        };
        try_join_all(
            processes
                .into_iter()
                .map(|process| self.signal(verb, CLOUD, process)),
        )
        .await?;
        match (component, verb) {
            (Component::Etcd, Verb::Kill | Verb::Freeze) => self.until_unready().await,
            (_, Verb::Kill | Verb::Freeze) => Ok(()),
            (Component::ApiServer | Component::Etcd, _) => self.catch_up().await,
            _ => Ok(()),
        }
    }

    async fn until_unready(&self) -> Result<()> {
        wait::until("the API server to miss etcd", STEP_TIMEOUT, || async {
            let request = http::Request::get("/readyz/etcd").body(Vec::new().into())?;
            let status = self.client.send(request).await?.status();
            Ok(status.is_server_error().then_some(()))
        })
        .await
    }

    async fn leading_ctrl(&self) -> Result<Process> {
        let leases = Api::<Lease>::namespaced(self.client.clone(), CTRL_NAMESPACE);
        wait::until("a running holdfast-ctrl to lead", STEP_TIMEOUT, || async {
            let leases = leases.list(&ListParams::default()).await?.into_iter();
            let mut holders = leases.filter_map(|lease| lease.spec?.holder_identity);
            let replica =
                holders.find_map(|holder| holder.strip_prefix("ctrl-")?.get(..1)?.parse().ok());
            let Some(process) = replica.map(Process::Ctrl) else {
                return Ok(None);
            };
            let status = self.cluster.process(CLOUD, process).await?;
            Ok((status.running && !status.frozen).then_some(process))
        })
        .await
    }

    /// A hub or a controller that ends by itself is restarted, which would hide its crash.
    pub async fn nothing_crashed(&self) -> Result<()> {
        let nodes = self
            .recorder
            .look(|world| world.hosts.keys().cloned().collect::<Vec<_>>());
        let hubs = self
            .hosts(&nodes)
            .into_iter()
            .map(|host| (host, Process::Hub));
        for (host, process) in hubs.chain(CTRL_REPLICAS.map(|ctrl| (CLOUD.to_owned(), ctrl))) {
            let crashes = self.cluster.process(&host, process).await?.crashes;
            ensure!(
                crashes == 0,
                "{process:?} on {host} ended by itself {crashes} times"
            );
        }
        Ok(())
    }
}
