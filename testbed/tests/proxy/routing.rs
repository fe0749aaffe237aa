//! What hubs make of EndpointSlices: for a Service's topology, and while the cloud is away.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use holdfast_testbed::{NodeSpec, Process};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::client::{Client, Watch};
use crate::edge::{Edge, WAIT_TIMEOUT};

const SERVICE: &str = "web";

/// Keeps one slice as client-go would, which drops an update whose version has not changed.
struct Informer {
    client: Client,
    slices: String,
    watch: Watch,
    version: String,
    slice: Value,
    lists: usize,
}

fn version_of(object: &Value) -> String {
    object["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .to_owned()
}

impl Informer {
    async fn start(client: &Client, slices: &str) -> Result<Self> {
        let mut list = client.get(slices).await?.ok();
        let version = version_of(&list);
        Ok(Self {
            watch: Self::watch(client, slices, &version).await?,
            client: client.clone(),
            slices: slices.to_owned(),
            slice: list["items"][0].take(),
            version,
            lists: 1,
        })
    }

    async fn watch(client: &Client, slices: &str, version: &str) -> Result<Watch> {
        client
            .watch(&format!(
                "{slices}?watch=true&allowWatchBookmarks=true&resourceVersion={version}"
            ))
            .await
    }

    async fn reconnect(&mut self) -> Result<()> {
        self.watch = Self::watch(&self.client, &self.slices, &self.version).await?;
        Ok(())
    }

    fn ready(&self) -> String {
        let endpoints = self.slice["endpoints"].as_array().into_iter().flatten();
        let ready = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] != false);
        Vec::from_iter(ready.map(|endpoint| {
            endpoint["addresses"][0]
                .as_str()
                .unwrap()
                .replace("10.9.0.", "")
        }))
        .join(" ")
    }

    async fn step(&mut self) -> Result<()> {
        let (change, object) = self.watch.next().await?.context("the watch has ended")?;
        if change == "ERROR" {
            ensure!(object["code"] == 410, "{object}");
            *self = Self {
                lists: self.lists + 1,
                ..Self::start(&self.client, &self.slices).await?
            };
            return Ok(());
        }
        self.version = version_of(&object);
        if change != "BOOKMARK" && self.version != version_of(&self.slice) {
            self.slice = object;
        }
        Ok(())
    }

    /// Waits until just the endpoints whose addresses end in these numbers are ready.
    async fn until(&mut self, expected: &str) -> Result<()> {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while self.ready() != expected {
            let stepped = timeout_at(deadline, self.step()).await;
            stepped
                .with_context(|| format!("{:?} are ready, not {expected:?}", self.ready()))??;
        }
        Ok(())
    }
}

/// A pool of three, and a Service with an endpoint on each of its nodes (1 to 3) and one far away (4).
struct Site {
    edges: Vec<Edge>,
    pool: String,
    slices: String,
    /// A pod's client on each of the first two nodes.
    clients: BTreeMap<usize, Client>,
}

impl Site {
    async fn start(pool: &str) -> Result<Self> {
        let mut edges = Vec::new();
        for number in 1..=3 {
            edges.push(Edge::start_as(NodeSpec::new(format!("{pool}-{number}"), pool)).await?);
        }
        let home = &edges[0];
        home.cluster.wait_until_pooled(pool).await?;
        let slices = format!(
            "/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices",
            home.name
        );
        home.create(
            "services",
            json!({"metadata": {"name": SERVICE}, "spec": {"ports": [{"port": 80}]}}),
        )
        .await?;
        let endpoints = (1..=4).map(|number| {
            let pod = json!({"kind": "Pod", "name": "pod", "uid": format!("pod-{number}")});
            json!({"addresses": [format!("10.9.0.{number}")], "nodeName": format!("{pool}-{number}"), "targetRef": pod})
        });
        let metadata = json!({"name": SERVICE, "labels": {"kubernetes.io/service-name": SERVICE}});
        let slice = json!({"metadata": metadata, "addressType": "IPv4", "endpoints": Vec::from_iter(endpoints)});
        home.admin.call("POST", &slices, &slice).await?.ok();
        let client = |index: usize| {
            (
                index,
                Client {
                    host: edges[index].name.clone(),
                    ..home.pod.clone()
                },
            )
        };
        let clients = [0, 1].map(client).into();
        Ok(Self {
            edges,
            pool: pool.to_owned(),
            slices,
            clients,
        })
    }

    async fn informer(&self, index: usize) -> Result<Informer> {
        Informer::start(&self.clients[&index], &self.slices).await
    }

    /// The kubelet of the node `index` reports on the pod of the endpoint `number`.
    async fn report(&self, index: usize, number: usize, status: Value) -> Result<()> {
        let (edge, patch) = (
            &self.edges[index],
            json!({"metadata": {"uid": format!("pod-{number}")}, "status": status}),
        );
        assert_eq!(
            edge.kubelet()?
                .call("PATCH", &edge.path("pods/pod/status"), &patch)
                .await?
                .code,
            503
        );
        Ok(())
    }

    async fn patch(&self, path: &str, patch: Value) -> Result<()> {
        self.edges[0].admin.call("PATCH", path, &patch).await?.ok();
        Ok(())
    }

    async fn in_the_cloud(&self) -> Result<Value> {
        Ok(self.edges[0]
            .admin
            .get(&format!("{}/{SERVICE}", self.slices))
            .await?
            .ok())
    }

    async fn finish(self) -> Result<()> {
        for edge in self.edges {
            edge.finish().await?;
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_site_follows_its_own_failures_and_then_the_cloud_again() -> Result<()> {
    let site = Site::start("dark").await?;
    let [first, _, third] = &site.edges[..] else {
        unreachable!()
    };
    let (cluster, published) = (first.cluster, site.in_the_cloud().await?);
    let (mut dark, mut connected) = (site.informer(0).await?, site.informer(1).await?);
    let unready = json!({"conditions": [{"type": "Ready", "status": "False"}]});

    first.cut().await?;
    third.cut().await?;
    dark.until("1 2 3").await?;
    // A hub that speaks for another node's pod is not heard; for its own, by all.
    site.report(2, 2, unready.clone()).await?;
    site.report(2, 3, unready).await?;
    dark.until("1 2").await?;
    connected.until("1 2 4").await?;
    site.report(2, 3, json!({"podIP": "10.9.0.33"})).await?;
    dark.until("1 2 33").await?;
    connected.until("1 2 33 4").await?;
    let causes = first.status("/routing/overrides").await?;
    assert_eq!(
        [
            &causes[0]["movedTo"],
            &causes[0]["cause"],
            &causes[1]["cause"]
        ],
        ["10.9.0.33", "podReport", "otherSite"]
    );

    // On a split LAN a cut-off hub uses what it can reach, and a connected one trusts the cloud.
    cluster
        .split_lan(&[1, 2, 3].map(|number| vec![format!("dark-{number}")]))
        .await?;
    dark.until("1").await?;
    connected.until("1 2 3 4").await?;
    // With no endpoint of its own, a hub whose peers are silent keeps theirs.
    site.report(
        0,
        1,
        json!({"conditions": [{"type": "Ready", "status": "False"}]}),
    )
    .await?;
    dark.until("2 33 4").await?;
    site.report(0, 1, json!({})).await?;
    site.report(2, 3, json!({})).await?;
    cluster.rejoin_lan(&site.pool).await?;
    dark.until("1 2 3").await?;
    assert_eq!(
        (dark.lists, connected.lists),
        (1, 1),
        "all of that came on open watches"
    );

    // A client that missed a change while it was not watching is put right.
    let by_name = site.clients[&0]
        .get(&format!("{}/{SERVICE}", site.slices))
        .await?
        .ok();
    assert_eq!(by_name["endpoints"], dark.slice["endpoints"]);
    first.until_status("/cache/unsaved", json!(false)).await?;
    cluster.kill(&first.name, Process::Hub).await?;
    cluster.heal(&first.name).await?;
    first.start_hub().await?;
    dark.reconnect().await?;
    dark.until("1 2 3 4").await?;

    assert_eq!(site.in_the_cloud().await?, published);
    for informer in [dark, connected] {
        assert_eq!(
            (&informer.slice["endpoints"], version_of(&informer.slice)),
            (&published["endpoints"], version_of(&published))
        );
    }
    site.finish().await
}

#[tokio::test]
async fn topology_follows_the_annotation_the_pool_and_the_switch() -> Result<()> {
    let site = Site::start("near").await?;
    let home = &site.edges[0];
    // As kube-proxy does; the hub learns of annotations from its clients' views.
    let mut services = home.pod.watch(&home.path("services?watch=true")).await?;
    tokio::spawn(async move { while let Ok(Some(_)) = services.next().await {} });
    let mut informer = site.informer(0).await?;
    let annotate = async |annotations: Value| {
        site.patch(
            &home.path("services/web"),
            json!({"metadata": {"annotations": annotations}}),
        )
        .await
    };

    annotate(json!({"openyurt.io/topologyKeys": "kubernetes.io/hostname"})).await?;
    informer.until("1").await?;
    annotate(json!({"holdfast.dev/topology": "pool"})).await?;
    informer.until("1 2 3").await?;
    home.cluster.set_pool("near-3", None).await?;
    informer.until("1 2").await?;

    // The cloud's own changes come filtered too, also on a watch that resumes from a marked version.
    informer.reconnect().await?;
    let mut endpoints = site.in_the_cloud().await?["endpoints"].take();
    endpoints[1]["addresses"] = json!(["10.9.0.22"]);
    site.patch(
        &format!("{}/{SERVICE}", site.slices),
        json!({"endpoints": endpoints}),
    )
    .await?;
    informer.until("1 22").await?;
    assert_eq!(site.informer(0).await?.ready(), "1 22");

    site.patch(
        "/apis/holdfast.dev/v1alpha1/nodepools/near",
        json!({"spec": {"siteRouting": false}}),
    )
    .await?;
    informer.until("1 22 3 4").await?;
    home.cut().await?;
    home.restart_hub().await?;
    home.until_status("/pool/name", json!("near")).await?;
    assert_eq!(home.status("/routing/enabled").await?, false);
    site.finish().await
}
