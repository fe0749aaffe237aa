//! Makes the site Lease, and a candidate for it on each node.

use anyhow::{Context, Result, ensure};
use holdfast_proto::names::SITE_LABEL;
use serde_json::json;

use super::{STEP_TIMEOUT, Stage};
use crate::drill::history::TERM;
use crate::drill::names::SITE_LEASE;
use crate::drill::world::World;
use crate::wait;

const RBAC: &str = "rbac.authorization.k8s.io";

impl Stage<'_> {
    /// Returns once one of them holds it, and each has had an answer.
    pub(super) async fn start_candidates(&mut self) -> Result<()> {
        let pool = self
            .drill
            .pools
            .first()
            .context("a site lease needs a pool")?;
        let (namespace, metadata) = (self.names.namespace(), json!({"name": SITE_LEASE}));
        let rule = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "update"]});
        let manifests = [
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
            json!({"apiVersion": format!("{RBAC}/v1"), "kind": "Role", "metadata": metadata, "rules": [rule]}),
            json!({
                "apiVersion": format!("{RBAC}/v1"), "kind": "RoleBinding", "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": SITE_LEASE},
                "subjects": [{"kind": "ServiceAccount", "name": SITE_LEASE}],
            }),
            json!({
                "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
                "metadata": {"name": SITE_LEASE, "labels": {SITE_LABEL: self.names.on_cluster(pool)}},
                "spec": {"leaseDurationSeconds": TERM.as_secs()},
            }),
        ];
        for manifest in &manifests {
            self.apply(manifest).await?;
        }
        let (token, key) = (
            self.cluster.token(&namespace, SITE_LEASE).await?,
            format!("{namespace}/{SITE_LEASE}"),
        );
        let members = Vec::from_iter(
            self.drill
                .nodes
                .iter()
                .filter(|it| it.pool.as_ref() == Some(pool)),
        );
        for member in &members {
            let host = self.names.on_cluster(&member.name);
            wait::until(
                &format!("{host} to decide the site lease"),
                STEP_TIMEOUT,
                || async {
                    let log = self.cluster.hub_status(&host).await?["siteLeases"].take();
                    ensure!(log["holders"][&key].is_string(), "its log is {log}");
                    Ok(Some(()))
                },
            )
            .await?;
            let client = self.cluster.pod_client(&host, &token).await?;
            self.observer.keep_competing(client, &member.name);
        }
        let is_held = |world: &World| {
            (world.holders.first().map(drop)).ok_or("nobody holds the site lease".to_owned())
        };
        self.recorder.until(STEP_TIMEOUT, is_held).await?;
        // Each hub asks the cloud what its candidate may do.
        tokio::time::sleep(self.pace.heartbeat).await;
        Ok(())
    }
}
