//! `kubectl holdfast release`.

use anyhow::{Result, bail, ensure};
use holdfast_core::policy::Recorded;
use holdfast_files::table;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::print;
use crate::view::node::{NodeView, OUT_OF_SERVICE_TAINT};

pub async fn run(client: Client, name: &str, is_confirmed: bool) -> Result<()> {
    let nodes = Api::<Node>::all(client.clone());
    held(&nodes, name).await?;
    let on_node = ListParams::default().fields(&format!(
        "spec.nodeName={name},status.phase!=Succeeded,status.phase!=Failed"
    ));
    let pods = Api::<Pod>::all(client).list(&on_node).await?;
    let evicted = Vec::from_iter(
        pods.iter()
            .filter(|pod| !tolerates_for_ever(pod))
            .map(|pod| {
                let owner = pod
                    .owner_references()
                    .iter()
                    .find(|it| it.controller == Some(true));
                let owner = owner.map_or("none, so nothing replaces it".into(), |it| {
                    format!("{}/{}", it.kind, it.name)
                });
                [pod.namespace().unwrap_or_default(), pod.name_any(), owner]
            }),
    );
    print(&format!(
        "Releasing {name} deletes these {} pods by force, and detaches its volumes:\n\n",
        evicted.len()
    ))?;
    print(&table(
        [["NAMESPACE", "POD", "OWNER"].map(String::from)]
            .into_iter()
            .chain(evicted),
    ))?;
    print("\nIf the node still runs, so do they, beside their replacements.\n")?;
    if !is_confirmed {
        eprint!("Type its name to go on: ");
        let typed = std::io::stdin().lines().next().transpose()?;
        ensure!(
            typed.is_some_and(|it| it.trim() == name),
            "nothing was changed"
        );
    }
    // The node may have come back while the operator was reading.
    let node = held(&nodes, name).await?;
    let fence =
        json!({"key": OUT_OF_SERVICE_TAINT, "value": "nodeshutdown", "effect": "NoExecute"});
    let taints = Vec::from_iter(node.taints.iter().map(|it| json!(it)).chain([fence]));
    let patch = json!({"metadata": {"resourceVersion": node.version}, "spec": {"taints": taints}});
    nodes
        .patch(name, &PatchParams::default(), &Patch::Merge(patch))
        .await?;
    print(&format!(
        "{name} is out of service. Once it is back: kubectl taint node {name} {OUT_OF_SERVICE_TAINT}-\n"
    ))
}

async fn held(nodes: &Api<Node>, name: &str) -> Result<NodeView> {
    let node = NodeView::from(nodes.get(name).await?);
    match node.state.record.map(|it| it.state) {
        Some(Recorded::Held(_)) if !node.out_of_service => Ok(node),
        _ => bail!("{name} is not held; see `kubectl holdfast explain {name}`"),
    }
}

fn tolerates_for_ever(pod: &Pod) -> bool {
    let mut tolerations = pod.spec.iter().flat_map(|it| &it.tolerations).flatten();
    tolerations.any(|it| {
        (it.key
            .as_deref()
            .is_none_or(|key| key.is_empty() || key == OUT_OF_SERVICE_TAINT))
            && it
                .effect
                .as_deref()
                .is_none_or(|effect| effect.is_empty() || effect == "NoExecute")
            && it.toleration_seconds.is_none()
    })
}
