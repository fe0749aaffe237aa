//! Clusters that cannot give a hub its certificate.

use anyhow::Result;
use holdfast_testbed::{Cluster, Kubelet, NodeSpec, Options, Signing};

#[tokio::test]
async fn install_names_why_the_cluster_cannot_sign_and_undoes_its_changes() -> Result<()> {
    for (signing, cause) in [
        (Signing::TwoCas, "another CA for clients"),
        (Signing::NoClients, "signs no client certificates"),
    ] {
        let cluster = Cluster::start(Options {
            controllers: 1,
            kubeadm: true,
            signing,
            own_signer: Some(false),
            ..Options::default()
        })
        .await?;
        let node = NodeSpec {
            kubelet: Kubelet::Real,
            ..NodeSpec::new("edge-1", "site")
        };
        let refusal = cluster.add_nodes(&[node]).await.err();
        let refusal = refusal.map(|it| format!("{it:#}")).unwrap_or_default();
        assert!(
            refusal.contains(cause) && refusal.contains("hubSigner"),
            "{refusal}"
        );
        let as_before = "! test -e /etc/systemd/system/kubelet.service.d/90-holdfast.conf && systemctl is-active kubelet";
        let mut check = cluster.command("edge-1", "sh");
        assert!(
            check
                .args(["-c", as_before])
                .output()
                .await?
                .status
                .success()
        );
        cluster.stop().await?;
    }
    Ok(())
}
