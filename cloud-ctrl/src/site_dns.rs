//! Runs a copy of the cluster's CoreDNS on each node that has a hub, and keeps it in step.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use holdfast_proto::names::{HUB_LABEL, SITE_DNS};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::Service;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::election::Leadership;
use crate::error::{Failure, cause};
use crate::upkeep::{delete, keep_up};

const NAMESPACE: &str = "kube-system";
const ROUND: Duration = Duration::from_secs(5);
/// Somebody may have changed or deleted the copy.
const APPLY_AGAIN_AFTER: Duration = Duration::from_mins(5);

pub async fn run(client: Client, is_wanted: bool, leadership: Leadership) -> Infallible {
    let mut applied: Option<(Instant, Option<[Value; 2]>)> = None;
    let round = async || -> Result<(), Failure> {
        let wanted = match is_wanted {
            true => wanted(&client).await?,
            false => None,
        };
        if (applied.as_ref())
            .is_some_and(|(at, last)| *last == wanted && at.elapsed() < APPLY_AGAIN_AFTER)
        {
            return Ok(());
        }
        match &wanted {
            Some([daemon_set, service]) => {
                let params = PatchParams::apply("holdfast-ctrl").force();
                let services = Api::<Service>::namespaced(client.clone(), NAMESPACE);
                services
                    .patch(SITE_DNS, &params, &Patch::Apply(service))
                    .await?;
                let daemon_sets = Api::<DaemonSet>::namespaced(client.clone(), NAMESPACE);
                daemon_sets
                    .patch(SITE_DNS, &params, &Patch::Apply(daemon_set))
                    .await?;
            }
            None => remove(&client).await?,
        }
        applied = Some((Instant::now(), wanted));
        Ok(())
    };
    keep_up("the sites' DNS servers", ROUND, leadership, round).await
}

pub async fn remove(client: &Client) -> Result<(), String> {
    let service = delete(
        Api::<Service>::namespaced(client.clone(), NAMESPACE),
        SITE_DNS,
    )
    .await;
    let daemon_set = delete(
        Api::<DaemonSet>::namespaced(client.clone(), NAMESPACE),
        SITE_DNS,
    )
    .await;
    service.and(daemon_set).map_err(|error| cause(&error))
}

async fn wanted(client: &Client) -> Result<Option<[Value; 2]>, kube::Error> {
    let deployments = Api::<Deployment>::namespaced(client.clone(), NAMESPACE);
    let Some(deployment) = deployments.get_opt("coredns").await? else {
        return Ok(None);
    };
    let service = Api::<Service>::namespaced(client.clone(), NAMESPACE)
        .get_opt("kube-dns")
        .await?;
    Ok(service.map(|service| copies(&json!(deployment), &json!(service))))
}

/// The DaemonSet and the Service. With the original's label, their pods would take queries from
/// nodes that have no hub.
fn copies(deployment: &Value, service: &Value) -> [Value; 2] {
    let labels = json!({"k8s-app": SITE_DNS});
    let metadata = json!({"name": SITE_DNS, "namespace": NAMESPACE, "labels": {"app.kubernetes.io/name": "holdfast"}});
    let mut pod = deployment["spec"]["template"]["spec"].clone();
    if let Some(fields) = pod.as_object_mut() {
        fields.retain(|key, _| {
            !["affinity", "nodeName", "topologySpreadConstraints"].contains(&key.as_str())
        });
        fields.insert("nodeSelector".into(), json!({HUB_LABEL: "true"}));
        fields.insert("tolerations".into(), json!([{"operator": "Exists"}]));
    }
    let port = |it: &Value| json!({"name": it["name"], "port": it["port"], "protocol": it["protocol"], "targetPort": it["targetPort"]});
    let ports = Value::from_iter(
        service["spec"]["ports"]
            .as_array()
            .into_iter()
            .flatten()
            .map(port),
    );
    [
        json!({
            "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata,
            "spec": {
                "selector": {"matchLabels": labels},
                // No node is without its server, and dark sites hold up the others only if they are half.
                "updateStrategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": "50%"}},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }),
        json!({
            "apiVersion": "v1", "kind": "Service", "metadata": metadata,
            "spec": {"selector": labels, "ports": ports, "ipFamilyPolicy": "PreferDualStack"},
        }),
    ]
}
