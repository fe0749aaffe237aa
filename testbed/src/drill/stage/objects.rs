//! What a drill does through the API, as an administrator would.

use anyhow::{Context, Result};
use holdfast_proto::node_pool::{NodePool, NodePoolSpec};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, Taint};
use kube::Api;
use kube::api::{
    DeleteParams, DynamicObject, EvictParams, GroupVersionKind, Patch, PatchParams, PostParams,
};
use kube::discovery::{Scope, pinned_kind};
use serde_json::{Value, json};

use super::{STEP_TIMEOUT, Stage};
use crate::wait;

impl Stage<'_> {
    /// Applies an object, in the drill's namespace unless it names one.
    pub(super) async fn apply(&self, manifest: &Value) -> Result<()> {
        let object: DynamicObject =
            serde_json::from_value(manifest.clone()).context("a manifest is not an object")?;
        let kind = GroupVersionKind::try_from(
            object
                .types
                .as_ref()
                .context("a manifest lacks apiVersion or kind")?,
        )?;
        let name = object
            .metadata
            .name
            .as_ref()
            .context("a manifest lacks metadata.name")?;
        let (resource, capabilities) = pinned_kind(&self.client, &kind).await?;
        let namespace = object
            .metadata
            .namespace
            .clone()
            .unwrap_or_else(|| self.names.namespace());
        let api: Api<DynamicObject> = match capabilities.scope {
            Scope::Cluster => Api::all_with(self.client.clone(), &resource),
            Scope::Namespaced => Api::namespaced_with(self.client.clone(), &namespace, &resource),
        };
        let params = PatchParams::apply("holdfast-drill")
            .force()
            .validation_strict();
        let applied = api.patch(name, &params, &Patch::Apply(manifest)).await;
        applied
            .map(drop)
            .map_err(refusal)
            .with_context(|| format!("cannot apply {} {name}", kind.kind))
    }

    pub(super) async fn create_pool(&self, pool: &str) -> Result<()> {
        let name = self.names.on_cluster(pool);
        let spec = NodePoolSpec {
            settle: self.cluster.timings().settle(),
            ..NodePoolSpec::default()
        };
        self.apply(&json!({"apiVersion": "holdfast.dev/v1alpha1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})).await
    }

    /// `key` is a path under `spec`, with dots.
    pub(super) async fn configure_pool(&self, pool: &str, key: &str, value: &Value) -> Result<()> {
        let spec = key
            .rsplit('.')
            .fold(value.clone(), |inner, field| json!({field: inner}));
        let pools = Api::<NodePool>::all(self.client.clone());
        let params = PatchParams::default().validation_strict();
        let patch = Patch::Merge(json!({"spec": spec}));
        pools
            .patch(&self.names.on_cluster(pool), &params, &patch)
            .await
            .map(drop)
            .map_err(refusal)
    }

    pub(super) async fn annotate(&self, host: &str, key: &str, value: &str) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        let nodes = Api::<Node>::all(self.client.clone());
        nodes
            .patch(host, &PatchParams::default(), &patch)
            .await
            .map(drop)
            .map_err(refusal)
    }

    pub(super) async fn taint(&self, host: &str, key: &str) -> Result<()> {
        let nodes = Api::<Node>::all(self.client.clone());
        let taint = Taint {
            key: key.to_owned(),
            effect: "NoExecute".to_owned(),
            ..Taint::default()
        };
        wait::until(
            "a taint to be written without a conflict",
            STEP_TIMEOUT,
            || async {
                let mut node = nodes.get(host).await?;
                node.spec
                    .get_or_insert_default()
                    .taints
                    .get_or_insert_default()
                    .push(taint.clone());
                match nodes.replace(host, &PostParams::default(), &node).await {
                    Err(kube::Error::Api(status)) if status.is_conflict() => Ok(None),
                    written => Ok(Some(written.map(drop).map_err(refusal))),
                }
            },
        )
        .await?
    }

    /// Asks for each pod's eviction, as `kubectl drain` does. The history shows what came of it.
    pub(super) async fn try_to_drain(&self, node: &str) -> Result<()> {
        let names = self.recorder.look(|world| {
            world
                .pods_on(node)
                .map(|(name, _)| name.clone())
                .collect::<Vec<_>>()
        });
        anyhow::ensure!(!names.is_empty(), "no effect: {node} has no pod");
        for name in names {
            match self.pods().evict(&name, &EvictParams::default()).await {
                Err(kube::Error::Api(status)) => {
                    self.recorder.say(super::Tone::Observed, &status.message)
                }
                answer => drop(answer?),
            }
        }
        Ok(())
    }

    pub(super) async fn delete_objects(&self) -> Result<()> {
        let now = DeleteParams::default().grace_period(0);
        Api::<Namespace>::all(self.client.clone())
            .delete(&self.names.namespace(), &now)
            .await?;
        for pool in self
            .drill
            .pools
            .iter()
            .map(|pool| self.names.on_cluster(pool))
        {
            match Api::<NodePool>::all(self.client.clone())
                .delete(&pool, &now)
                .await
            {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                deleted => drop(deleted?),
            }
        }
        Ok(())
    }

    pub(super) fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.names.namespace())
    }
}

/// The API server's own words, without the rest of its answer.
fn refusal(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!(status.message),
        other => other.into(),
    }
}
