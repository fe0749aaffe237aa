//! What the API server refuses.

use holdfast_proto::names::{HUB_USER_PREFIX, HUBS_GROUP, IP_NOT_READY_TAINT};
use kube::api::DeleteParams;

use super::*;

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: kube::Result<T>, code: u16, words: &str) {
    let refused = matches!(&outcome, Err(kube::Error::Api(status)) if status.code == code && status.message.contains(words));
    assert!(refused, "expected {code} with {words:?}, got {outcome:?}");
}

#[tokio::test]
async fn invalid_settings_are_refused_by_the_name_of_their_field() -> Result<()> {
    let bed = Bed::get().await?;
    let pool = "{apiVersion: holdfast.dev/v1alpha1, kind: NodePool, metadata: {name: checked}}";
    bed.cluster.apply(pool).await?;
    let valid = json!({
        "ranges": ["10.210.0.0/24", "fd10::/64"],
        "exclude": ["10.210.0.7", "10.210.0.16/28", "10.210.0.40-10.210.0.50", "fd10::2 - fd10::ff"],
        "gateway": "10.210.0.254, fd10::1",
        "warmIPTarget": 0,
        "coolDown": "1m30s",
    });
    let accepted = bed.configure("checked", valid).await?;
    assert!(
        accepted
            .spec
            .ipam
            .is_some_and(|it| it.parse("checked").is_ok())
    );
    for (field, value) in [
        ("warmIPTarget", json!(-1)),
        ("minimumIPTarget", json!(-1)),
        ("maxPerNode", json!(0)),
        ("coolDown", json!("30")),
        ("coolDown", json!("-5s")),
        ("ranges", json!(null)),
        ("ranges", json!([])),
        ("ranges", json!(["10.210.0.0"])),
        ("ranges", json!(["10.210.0.0/33"])),
        ("ranges", json!(["10.210.0.0/31"])),
        (
            "ranges",
            json!(["10.210.0.0/24", "fd10::/64", "10.210.0.128/25"]),
        ),
        ("exclude", json!(["printer"])),
        ("exclude", json!(["10.210.0.1-fd10::1"])),
        ("exclude", json!(["10.210.0.1-10.210.0.2-10.210.0.3"])),
        ("gateway", json!("10.211.0.1")),
        ("gateway", json!("10.211.0.1,fd10::1")),
        ("gateway", json!("10.210.0.1,router")),
        ("gateway", json!("")),
    ] {
        let outcome = bed.configure("checked", json!({field: value})).await;
        assert_refused(outcome, 422, &format!("spec.ipam.{field}"));
    }
    Ok(())
}

#[tokio::test]
async fn a_hub_may_only_remove_its_own_startup_taints_and_report_for_itself() -> Result<()> {
    let bed = Bed::get().await?;
    let taint = |key| json!({"key": key, "effect": "NoSchedule"});
    let [driver, addresses, foreign] = [
        "disk/agent-not-ready",
        IP_NOT_READY_TAINT,
        "example.com/repair",
    ]
    .map(taint);
    for name in ["guarded-1", "guarded-2"] {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}});
        let record = json!({
            "apiVersion": "holdfast.dev/v1alpha1", "kind": "NodeAddresses",
            "metadata": {"name": name}, "spec": {"granted": [format!("10.212.0.{}", &name[8..])]},
        });
        bed.cluster.apply(&format!("{node}\n---\n{record}")).await?;
    }
    let user = format!("{HUB_USER_PREFIX}guarded-1");
    let credentials = bed
        .cluster
        .credentials(&user, &[HUBS_GROUP], WAIT_TIMEOUT * 10)?;
    let hub = bed.cluster.client_as(&credentials).await?;
    let (nodes, records) = (
        Api::<Node>::all(hub.clone()),
        Api::<NodeAddresses>::all(hub),
    );
    let params = PatchParams::default();
    let append = |taint: &Value| json!({"op": "add", "path": "/spec/taints/0", "value": taint});
    let patch = |operations| anyhow::Ok(Patch::Json::<()>(serde_json::from_value(operations)?));
    for name in ["guarded-1", "guarded-2"] {
        let taints = Patch::Merge(json!({"spec": {"taints": [driver, addresses, foreign]}}));
        bed.nodes().patch(name, &params, &taints).await?;
    }
    let remove = |index| json!({"op": "remove", "path": format!("/spec/taints/{index}")});
    let set = |path, value| json!({"op": "add", "path": path, "value": value});
    let only_taints = "nothing of its node but its taints";
    for (name, operation, words) in [
        ("guarded-2", remove(0), "only its own node"),
        ("guarded-1", remove(2), "only startup taints"),
        (
            "guarded-1",
            append(&taint("other/agent-not-ready")),
            "add or alter",
        ),
        (
            "guarded-1",
            set("/spec/taints/0/effect", json!("NoExecute")),
            "add or alter",
        ),
        (
            "guarded-1",
            set("/spec/unschedulable", json!(true)),
            only_taints,
        ),
        (
            "guarded-1",
            set("/metadata/labels", json!({"a": "b"})),
            only_taints,
        ),
        (
            "guarded-1",
            set("/metadata/annotations", json!({"a": "b"})),
            only_taints,
        ),
        (
            "guarded-1",
            set("/metadata/finalizers", json!(["a.b/c"])),
            only_taints,
        ),
    ] {
        let outcome = nodes
            .patch(name, &params, &patch(json!([operation]))?)
            .await;
        assert_refused(outcome, 403, words);
    }
    nodes
        .patch("guarded-1", &params, &patch(json!([remove(1), remove(0)]))?)
        .await?;
    assert_eq!(bed.taints("guarded-1").await?[0], "example.com/repair");

    let report = Patch::Merge(json!({"status": {"waiting": 1}}));
    records.patch_status("guarded-1", &params, &report).await?;
    let foreign_report = records.patch_status("guarded-2", &params, &report).await;
    assert_refused(foreign_report, 403, "only for its own node");
    let grab = Patch::Merge(json!({"spec": {"granted": ["10.212.0.9"]}}));
    assert_refused(
        records.patch("guarded-1", &params, &grab).await,
        403,
        "cannot patch",
    );
    let deletion = bed
        .records()
        .delete("guarded-1", &DeleteParams::default())
        .await;
    assert_refused(deletion, 403, "delete the Node");
    Ok(())
}
