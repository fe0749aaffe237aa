//! The testbed's faults do to hosts what they claim.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use holdfast_testbed::{
    API_ADDRESSES, CLOUD, Cluster, Impairment, Kubelet, NodeSpec, Options, Process, wait,
};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::Api;
use kube::api::{ListParams, VersionMatch};
use tokio::io::AsyncReadExt;
use tokio::sync::OnceCell;
use tokio::time::timeout;

const WAIT_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a link must say nothing to count as silent.
const SILENCE: Duration = Duration::from_secs(4);

/// Adds bare hosts named `<site>-1` and so on to the control plane that all tests share.
async fn site(site: &str, hosts: usize) -> Result<(&'static Cluster, Vec<String>)> {
    static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
    let options = Options {
        controllers: 0,
        api_server_flags: vec!["--watch-cache=false".into()],
        ..Options::default()
    };
    let cluster = CLUSTER.get_or_try_init(|| Cluster::start(options)).await?;
    let names: Vec<String> = (1..=hosts)
        .map(|number| format!("{site}-{number}"))
        .collect();
    let bare = |name| NodeSpec {
        pool: None,
        kubelet: Kubelet::None,
        hub: false,
        ..NodeSpec::new(name, site)
    };
    cluster
        .add_nodes(&names.iter().map(bare).collect::<Vec<_>>())
        .await?;
    Ok((cluster, names))
}

async fn reaches(cluster: &Cluster, host: &str, address: SocketAddr) -> Result<()> {
    wait::until(
        &format!("{host} to reach {address}"),
        WAIT_TIMEOUT,
        || async { Ok(Some(cluster.connect(host, address).await?)) },
    )
    .await
    .map(drop)
}

async fn is_silent(cluster: &Cluster, host: &str, address: SocketAddr) -> bool {
    timeout(SILENCE, cluster.connect(host, address))
        .await
        .is_err()
}

async fn is_unreachable(cluster: &Cluster, host: &str, address: SocketAddr) -> bool {
    !matches!(
        timeout(SILENCE, cluster.connect(host, address)).await,
        Ok(Ok(_))
    )
}

async fn lan_port(cluster: &Cluster, host: &str) -> Result<(tokio::net::TcpListener, SocketAddr)> {
    let address = SocketAddr::from((cluster.host(host).await?.lan_address, 7000));
    Ok((cluster.listen(host, address).await?, address))
}

#[tokio::test]
async fn a_cut_is_silent_spares_the_lan_and_outlasts_a_reboot() -> Result<()> {
    let (cluster, hosts) = site("cut", 2).await?;
    let (_listener, neighbour) = lan_port(cluster, &hosts[1]).await?;
    reaches(cluster, &hosts[0], API_ADDRESSES[0]).await?;
    cluster.cut(&hosts[0]).await?;
    cluster.reboot(&hosts[0]).await?;
    assert!(is_silent(cluster, &hosts[0], API_ADDRESSES[0]).await);
    reaches(cluster, &hosts[0], neighbour).await?;
    reaches(cluster, &hosts[1], API_ADDRESSES[0]).await?;
    cluster.heal(&hosts[0]).await?;
    reaches(cluster, &hosts[0], API_ADDRESSES[0]).await
}

#[tokio::test]
async fn a_power_cut_closes_no_connection_and_empties_run() -> Result<()> {
    let (cluster, hosts) = site("power", 2).await?;
    let (listener, address) = lan_port(cluster, &hosts[0]).await?;
    let mut near = cluster.connect(&hosts[1], address).await?;
    let far = listener.accept().await?;
    assert!(
        cluster
            .command(&hosts[0], "touch")
            .arg("/run/witness")
            .status()
            .await?
            .success()
    );
    cluster.power_off(&hosts[0]).await?;
    drop(far);
    assert!(timeout(SILENCE, near.read_u8()).await.is_err());
    cluster.power_on(&hosts[0]).await?;
    assert!(
        cluster
            .command(&hosts[0], "test")
            .args(["!", "-e", "/run/witness"])
            .status()
            .await?
            .success()
    );
    Ok(())
}

#[tokio::test]
async fn a_lan_can_be_split_rejoined_and_left() -> Result<()> {
    let (cluster, hosts) = site("split", 3).await?;
    let (_listener, first) = lan_port(cluster, &hosts[0]).await?;
    cluster
        .split_lan(&[hosts[..2].to_vec(), hosts[2..].to_vec()])
        .await?;
    reaches(cluster, &hosts[1], first).await?;
    assert!(is_unreachable(cluster, &hosts[2], first).await);
    cluster.rejoin_lan("split").await?;
    reaches(cluster, &hosts[2], first).await?;

    let address = cluster.change_address(&hosts[1]).await?;
    let node = Api::<Node>::all(cluster.client().await?)
        .get(&hosts[1])
        .await?;
    assert_eq!(
        node.status.unwrap().addresses.unwrap()[0].address,
        address.to_string()
    );
    reaches(cluster, &hosts[1], first).await?;

    let (_, strangers) = site("elsewhere", 1).await?;
    assert!(is_unreachable(cluster, &strangers[0], first).await);
    cluster.remove_site("split").await?;
    assert!(cluster.host(&hosts[0]).await.is_err());
    assert!(
        Api::<Node>::all(cluster.client().await?)
            .get_opt(&hosts[0])
            .await?
            .is_none()
    );
    Ok(())
}

#[tokio::test]
async fn a_slow_uplink_delays_and_loses() -> Result<()> {
    let (cluster, hosts) = site("slow", 1).await?;
    let round_trip = Duration::from_millis(600);
    cluster
        .slow(
            &hosts[0],
            Impairment {
                round_trip,
                loss: 0.0,
            },
        )
        .await?;
    reaches(cluster, &hosts[0], API_ADDRESSES[0]).await?;
    let started = Instant::now();
    cluster.connect(&hosts[0], API_ADDRESSES[0]).await?;
    assert!(started.elapsed() >= round_trip);
    cluster
        .slow(
            &hosts[0],
            Impairment {
                round_trip,
                loss: 1.0,
            },
        )
        .await?;
    assert!(is_silent(cluster, &hosts[0], API_ADDRESSES[0]).await);
    cluster.heal(&hosts[0]).await?;
    reaches(cluster, &hosts[0], API_ADDRESSES[0]).await
}

#[tokio::test]
async fn one_api_address_can_fail_alone() -> Result<()> {
    let (cluster, hosts) = site("second", 1).await?;
    cluster.set_api_address(API_ADDRESSES[1], false).await?;
    assert!(is_silent(cluster, &hosts[0], API_ADDRESSES[1]).await);
    reaches(cluster, &hosts[0], API_ADDRESSES[0]).await?;
    cluster.set_api_address(API_ADDRESSES[1], true).await?;
    reaches(cluster, &hosts[0], API_ADDRESSES[1]).await
}

#[tokio::test]
async fn a_process_can_be_frozen_killed_and_started() -> Result<()> {
    let (cluster, _) = site("processes", 0).await?;
    let state = async || {
        let script =
            "for p in /proc/[0-9]*; do grep -s '(kube-scheduler)' $p/stat | cut -d' ' -f3; done";
        let output = cluster
            .command(CLOUD, "sh")
            .args(["-c", script])
            .output()
            .await?;
        anyhow::Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    };
    cluster.freeze(CLOUD, Process::Scheduler).await?;
    wait::until("the scheduler to stop", WAIT_TIMEOUT, || async {
        Ok((state().await? == "T").then_some(()))
    })
    .await?;
    cluster.thaw(CLOUD, Process::Scheduler).await?;
    assert_ne!(state().await?, "T");
    cluster.kill(CLOUD, Process::Scheduler).await?;
    assert_eq!(state().await?, "");
    cluster.start_process(CLOUD, Process::Scheduler).await?;
    assert_ne!(state().await?, "");
    assert_eq!(cluster.process(CLOUD, Process::Scheduler).await?.crashes, 0);
    Ok(())
}

#[tokio::test]
async fn compaction_expires_old_versions() -> Result<()> {
    let (cluster, _) = site("history", 0).await?;
    let maps = Api::<ConfigMap>::namespaced(cluster.client().await?, "default");
    let version = maps
        .list(&ListParams::default())
        .await?
        .metadata
        .resource_version
        .unwrap();
    let then = ListParams::default()
        .at(&version)
        .matching(VersionMatch::Exact);
    maps.list(&then).await?;
    cluster.compact_etcd().await?;
    assert!(matches!(maps.list(&then).await, Err(kube::Error::Api(status)) if status.code == 410));
    Ok(())
}

#[tokio::test]
async fn a_node_has_only_a_nodes_rights() -> Result<()> {
    let (cluster, hosts) = site("rights", 1).await?;
    let kubectl = async |arguments: &[&str]| {
        cluster
            .command(&hosts[0], "kubectl")
            .args(arguments)
            .output()
            .await
    };
    assert!(kubectl(&["get", "node", &hosts[0]]).await?.status.success());
    let label = format!("{}=mine", holdfast_proto::names::POOL_LABEL);
    for refused in [
        &["get", "secrets"][..],
        &["label", "node", &hosts[0], &label],
    ] {
        let complaint = String::from_utf8(kubectl(refused).await?.stderr)?;
        assert!(complaint.contains("Forbidden"), "{refused:?}: {complaint}");
    }
    Ok(())
}
