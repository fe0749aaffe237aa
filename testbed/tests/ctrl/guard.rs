//! The eviction guard.

use anyhow::{Result, ensure};
use holdfast_testbed::{CLOUD, Process};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::caller::{NODES, PODS, eventually, is_ready, items, refused};
use crate::stage::Stage;

pub const REGISTRATION: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/holdfast-eviction-guard";
pub const SECRET: &str = "/api/v1/namespaces/holdfast-system/secrets/holdfast-webhook";
pub const REFUSAL: &str = "Holdfast holds node";

#[tokio::test]
async fn only_evictions_from_a_held_node_are_refused() -> Result<()> {
    let stage = Stage::shared().await?;
    let admin = &stage.admin;
    stage.add_nodes("guarded", true, &["guarded"]).await?;
    stage.run_pod("guarded", "guarded", Value::Null).await?;
    let sets = "/apis/apps/v1/namespaces/default/replicasets";
    let spec = json!({"nodeName": "guarded", "containers": [{"name": "main", "image": "holdfast.local/busybox:1"}]});
    let template = json!({"metadata": {"labels": {"app": "scaled"}}, "spec": spec});
    let set = json!({"selector": {"matchLabels": {"app": "scaled"}}, "template": template});
    admin
        .post(sets, json!({"metadata": {"name": "scaled"}, "spec": set}))
        .await?;
    let scaled = format!("{PODS}?labelSelector=app=scaled");
    admin
        .until(&scaled, "to run", |list| {
            items(&list["items"]).iter().any(is_ready)
        })
        .await?;
    stage.try_eviction("guarded").await?;

    stage.cluster.cut("guarded").await?;
    stage.until_reason("guarded", "PoolDisconnected").await?;
    let mut drain = stage.cluster.command(CLOUD, "kubectl");
    let drain = drain
        .args(["drain", "guarded", "--force", "--timeout=30s"])
        .output()
        .await?;
    let said = String::from_utf8(drain.stderr)?;
    let explains = [
        "PoolDisconnected",
        "kubectl delete pod -n default guarded",
        "out-of-service",
    ];
    ensure!(
        !drain.status.success() && explains.iter().all(|words| said.contains(words)),
        "{said}"
    );

    admin
        .patch(&format!("{sets}/scaled"), json!({"spec": {"replicas": 0}}))
        .await?;
    let deleted = |list: &Value| list["items"][0]["metadata"]["deletionTimestamp"].is_string();
    admin.until(&scaled, "to be scaled down", deleted).await?;

    let taint = json!({"key": "example.com/maintenance", "effect": "NoExecute"});
    admin
        .patch(
            &format!("{NODES}/guarded"),
            json!({"spec": {"taints": [taint]}}),
        )
        .await?;
    let attempts = "/api/v1/namespaces/default/events?fieldSelector=reason=TaintManagerEviction,involvedObject.name=guarded";
    admin
        .until(attempts, "to show an attempt", |list| {
            list.to_string().contains("Marking for deletion")
        })
        .await?;
    let log = stage.cluster.log(CLOUD, Process::ControllerManager);
    eventually("the stock controller to be refused", || async {
        ensure!(std::fs::read_to_string(&log)?.contains("kubectl delete pod -n default guarded"));
        Ok(())
    })
    .await?;
    let pod = format!("{PODS}/guarded");
    ensure!(admin.get(&pod).await?["metadata"]["deletionTimestamp"].is_null());

    rotation_lets_no_eviction_through(&stage).await?;
    ensure!(admin.delete(&pod).await?["metadata"]["deletionTimestamp"].is_string());
    Ok(())
}

/// Puts a certificate that is about to expire in the Secret, as the passing of time would.
async fn rotation_lets_no_eviction_through(stage: &Stage) -> Result<()> {
    let bundle = async || {
        anyhow::Ok(
            stage.admin.get(REGISTRATION).await?["webhooks"][0]["clientConfig"]["caBundle"].take(),
        )
    };
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate()?)?;
    let (mut ageing, key) = (
        rcgen::CertificateParams::new(["127.0.0.1".to_owned()])?,
        rcgen::KeyPair::generate()?,
    );
    ageing.not_after = time::OffsetDateTime::now_utc() + time::Duration::days(30);
    let data = json!({
        "tls.crt": ByteString(ageing.signed_by(&key, &authority)?.pem().into()),
        "tls.key": ByteString(key.serialize_pem().into()),
        "ca.crt": ByteString(authority.pem().into()),
    });

    // The second rotation drops the first CA, so the refusals then prove that the replicas changed over.
    for _ in 0..2 {
        let before = bundle().await?;
        stage.admin.patch(SECRET, json!({"data": data})).await?;
        let deadline = tokio::time::Instant::now() + crate::caller::WAIT_TIMEOUT;
        loop {
            refused(stage.try_eviction("guarded").await, REFUSAL)?;
            if bundle().await? != before && both_serve_the_secret(stage).await? {
                break;
            }
            ensure!(
                tokio::time::Instant::now() < deadline,
                "the certificate was not rotated"
            );
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        ensure!(stage.admin.get(SECRET).await?["data"]["tls.crt"] != data["tls.crt"]);
    }
    refused(stage.try_eviction("guarded").await, REFUSAL)
}

async fn both_serve_the_secret(stage: &Stage) -> Result<bool> {
    let stored: ByteString =
        serde_json::from_value(stage.admin.get(SECRET).await?["data"]["tls.crt"].take())?;
    let certificate = pem::parse(stored.0)?;
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate.contents())?;
    let expiry = u64::try_from(parsed.validity().not_after.timestamp())?;
    let metric = "webhook_certificate_expiry_timestamp_seconds";
    Ok(stage.metric(0, metric).await? == expiry && stage.metric(1, metric).await? == expiry)
}
