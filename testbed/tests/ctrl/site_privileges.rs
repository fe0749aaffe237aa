//! What admission leaves of the rights that site Leases and spares need.

use anyhow::Result;
use holdfast_proto::names::{SITE_CLAIM, SITE_LABEL, SPARE_GATE, SPARE_GATE_VARIABLE, SPARE_LABEL};
use serde_json::{Value, json};

use crate::caller::{Caller, PODS, POOLS, eventually, refused};
use crate::stage::Stage;

const OWN_LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
const REPORTS: &str = "/apis/holdfast.dev/v1alpha1/namespaces/kube-node-lease/leasereports";

async fn controller(stage: &Stage) -> Result<Caller> {
    let token = stage
        .cluster
        .token("holdfast-system", "holdfast-ctrl")
        .await?;
    Ok(Caller(stage.cluster.client_with_token(&token).await?))
}

#[tokio::test]
async fn the_controller_can_make_and_delete_only_pods_that_wait() -> Result<()> {
    let stage = Stage::shared().await?;
    let controller = controller(&stage).await?;
    stage.add_pod("no-spare", "nowhere", Value::Null).await?;
    let gate = json!({"name": SPARE_GATE_VARIABLE, "valueFrom": {"configMapKeyRef": {"name": SPARE_GATE, "key": "started"}}});
    let container = |env| json!([{"name": "main", "image": "till", "env": env}]);
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "till", "uid": "1", "controller": true});
    let spare = json!({
        "metadata": {"name": "till-spare-1", "labels": {SPARE_LABEL: "shop"}, "ownerReferences": [owner]},
        "spec": {"containers": container(json!([gate]))},
    });
    let mut optional = gate.clone();
    optional["valueFrom"]["configMapKeyRef"]["optional"] = json!(true);
    let (only_spares, must_wait) = ("only the spares", "must wait");
    for (change, words) in [
        (json!({"metadata": {"labels": null}}), only_spares),
        (json!({"metadata": {"ownerReferences": null}}), only_spares),
        (json!({"spec": {"nodeName": "anchor"}}), must_wait),
        (
            json!({"spec": {"containers": container(json!([]))}}),
            must_wait,
        ),
        (
            json!({"spec": {"containers": container(json!([optional]))}}),
            must_wait,
        ),
        (
            json!({"spec": {"initContainers": [{"name": "first", "image": "till"}]}}),
            must_wait,
        ),
    ] {
        let mut pod = spare.clone();
        json_patch::merge(&mut pod, &change);
        refused(controller.post(PODS, pod).await, words).map_err(|error| error.context(change))?;
    }
    controller.post(PODS, spare).await?;
    refused(
        controller.delete(&format!("{PODS}/no-spare")).await,
        only_spares,
    )?;
    let opener = json!({"metadata": {"name": SPARE_GATE}, "data": {"started": ""}});
    refused(
        stage
            .admin
            .post("/api/v1/namespaces/default/configmaps", opener)
            .await,
        "every spare",
    )
}

#[tokio::test]
async fn only_the_label_gives_a_lease_to_a_site_and_only_that_site_reports_on_it() -> Result<()> {
    let stage = Stage::shared().await?;
    stage
        .add_pool_of("granted", &["granted-1", "granted-2"])
        .await?;
    stage.add_pool_of("ungranted", &["ungranted-1"]).await?;
    let (controller, admin) = (controller(&stage).await?, &stage.admin);
    let (lease, theft) = (
        format!("{OWN_LEASES}/boss"),
        json!({"spec": {"holderIdentity": "thief"}}),
    );
    admin
        .post(
            OWN_LEASES,
            json!({"metadata": {"name": "boss"}, "spec": {}}),
        )
        .await?;
    let claim = json!({"metadata": {"annotations": {SITE_CLAIM: "{}"}}});
    let (not_decided, namespace) = (
        "only the Leases that a site decides",
        "/api/v1/namespaces/default",
    );
    refused(controller.patch(&lease, theft.clone()).await, not_decided)?;
    refused(controller.patch(&lease, claim.clone()).await, not_decided)?;
    refused(controller.delete(&lease).await, not_decided)?;
    refused(
        controller.patch(namespace, claim.clone()).await,
        "may change only",
    )?;
    let label = json!({"metadata": {"labels": {SITE_LABEL: "granted"}}});
    refused(
        controller.patch(namespace, label.clone()).await,
        "may change only",
    )?;
    refused(controller.patch(&lease, label.clone()).await, not_decided)?;
    for path in [namespace, &lease] {
        refused(admin.patch(path, claim.clone()).await, "only holdfast-ctrl")?;
    }

    admin.patch(&lease, label).await?;
    let (hub, outsider) = (
        stage.as_hub("granted-1").await?,
        stage.as_hub("ungranted-1").await?,
    );
    let (report, news) = (
        format!("{REPORTS}/granted"),
        json!({"spec": {"position": 1}}),
    );
    eventually("a report", || hub.patch(&report, news.clone())).await?;
    refused(outsider.patch(&report, news).await, "cannot patch")?;
    refused(admin.patch(&lease, theft.clone()).await, "a site decides")?;
    refused(hub.patch(&lease, theft).await, "cannot patch")?;
    let unguarded = json!({"metadata": {"finalizers": null}});
    refused(admin.patch(&lease, unguarded).await, "only holdfast-ctrl")?;

    let vote = |node| json!({"status": {"tieBreak": {"vote": node}}});
    let status = |pool| format!("{POOLS}/{pool}/status?dryRun=All");
    eventually("a vote", || async {
        hub.patch(&status("granted"), vote("granted-1")).await
    })
    .await?;
    refused(
        hub.patch(&status("granted"), vote("granted-2")).await,
        "only for its own node",
    )?;
    refused(
        outsider
            .patch(&status("ungranted"), vote("ungranted-1"))
            .await,
        "with site Leases",
    )
}

#[tokio::test]
async fn the_controller_can_change_only_the_strategy_of_a_daemon_set_that_asks() -> Result<()> {
    let stage = Stage::shared().await?;
    let (controller, sets) = (
        controller(&stage).await?,
        "/apis/apps/v1/namespaces/default/daemonsets",
    );
    let labels = json!({"app": "agent"});
    let pod =
        json!({"nodeSelector": {"no": "node"}, "containers": [{"name": "main", "image": "agent"}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    stage
        .admin
        .post(sets, json!({"metadata": {"name": "agent"}, "spec": spec}))
        .await?;
    let (set, words) = (format!("{sets}/agent"), "only the strategy");
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    refused(controller.patch(&set, on_delete).await, words)?;
    stage
        .admin
        .patch(
            &set,
            json!({"metadata": {"annotations": {"holdfast.dev/rollout": "skip-held"}}}),
        )
        .await?;
    stage
        .admin
        .until(&set, "to be taken over", |it| {
            it["spec"]["updateStrategy"]["type"] == "OnDelete"
        })
        .await?;
    let privileged = json!({"spec": {"template": {"spec": {"hostPID": true}}}});
    refused(controller.patch(&set, privileged).await, words)
}
