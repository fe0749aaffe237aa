//! Applying YAML manifests, Holdfast's own among them.

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::core::GroupVersionKind;
use kube::discovery::{Scope, pinned_kind};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::{Cluster, START_TIMEOUT};
use crate::wait;

static MANIFESTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../deploy/manifests");

impl Cluster {
    /// Applies each document of `yaml` as the administrator, on the server's side.
    pub async fn apply(&self, yaml: &str) -> Result<()> {
        let client = self.client().await?;
        for document in serde_saphyr::from_multiple::<Value>(yaml)? {
            if !document.is_null() {
                apply(&client, document).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn apply_holdfast(&self) -> Result<()> {
        let mut files: Vec<_> = MANIFESTS.files().collect();
        files.retain(|file| {
            file.path()
                .extension()
                .is_some_and(|extension| extension == "yaml")
        });
        if self.0.traits.has_own_signer {
            files.extend(MANIFESTS.get_file("optional/hub-signer.yaml"));
        }
        files.sort_by_key(|file| file.path());
        for file in files {
            self.apply(&String::from_utf8_lossy(file.contents()))
                .await
                .with_context(|| format!("in deploy/manifests/{}", file.path().display()))?;
        }
        Ok(())
    }
}

pub(super) async fn apply(client: &Client, document: Value) -> Result<()> {
    let object: DynamicObject = serde_json::from_value(document)?;
    let kind =
        GroupVersionKind::try_from(object.types.as_ref().context("a manifest has no kind")?)?;
    let name = object.name_any();
    let (resource, capabilities) = pinned_kind(client, &kind).await?;
    let api: Api<DynamicObject> = match capabilities.scope {
        Scope::Cluster => Api::all_with(client.clone(), &resource),
        Scope::Namespaced => {
            let namespace = object.metadata.namespace.as_deref().unwrap_or("default");
            Api::namespaced_with(client.clone(), namespace, &resource)
        }
    };
    api.patch(
        &name,
        &PatchParams::apply("holdfast-testbed").force(),
        &Patch::Apply(&object),
    )
    .await
    .with_context(|| format!("cannot apply {} {name}", kind.kind))?;
    if kind.kind == "CustomResourceDefinition" {
        let spec = &object.data["spec"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let defined = GroupVersionKind::gvk(
            &text(&spec["group"]),
            &text(&spec["versions"][0]["name"]),
            &text(&spec["names"]["kind"]),
        );
        wait::until(&format!("{name} to be served"), START_TIMEOUT, || async {
            Ok(Some(pinned_kind(client, &defined).await?))
        })
        .await?;
    }
    Ok(())
}
