//! Stops the replicas, which would redo what `uninstall` undoes.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::error::cause;
use crate::{Connection, Error};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// Longer than a pod's grace period. A pod that outlasts it is on a node that does not answer.
const POD_EXIT_TIMEOUT: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(500);

/// Scales a Deployment to zero, and waits for its pods to end.
pub async fn stop(connection: &Connection, deployment: &str) -> Result<(), Error> {
    let client = connection.open().await?;
    let namespace = &connection.namespace;
    let deployments = Api::<Deployment>::namespaced(client.clone(), namespace);
    let (params, to_zero) = (
        PatchParams::default(),
        Patch::Merge(json!({"spec": {"replicas": 0}})),
    );
    let scaling = deployments.patch_scale(deployment, &params, &to_zero);
    let scale = match timeout(REQUEST_TIMEOUT, scaling).await {
        Ok(answer) => answer.map_err(|error| cause(&error)),
        Err(late) => Err(cause(&late)),
    };
    let scale = scale.map_err(|cause| {
        Error::Unfinished(format!(
            "cannot stop Deployment {namespace}/{deployment}: {cause}"
        ))
    })?;

    // The Deployment's own count leaves out pods that are still ending, and one of those could
    // take the lead once `uninstall` has given it up.
    let pods = Api::<Pod>::namespaced(client, namespace);
    let running = ListParams {
        label_selector: scale.status.and_then(|status| status.selector),
        ..ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed")
    };
    let ended = async {
        while !matches!(pods.list_metadata(&running).await, Ok(left) if left.items.is_empty()) {
            sleep(POLL).await;
        }
    };
    if timeout(POD_EXIT_TIMEOUT, ended).await.is_err() {
        tracing::warn!("some pods of {deployment} have not ended; going on unless one leads");
    }
    Ok(())
}
