//! The admin listener's page, in a real browser.

use anyhow::{Context, Result, ensure};
use holdfast_proto::names::ADMIN_PORT;
use holdfast_testbed::{API_ADDRESSES, NodeSpec, wait};
use serde_json::json;

use crate::edge::{Edge, WAIT_TIMEOUT, spec};

/// Names a file for a picture of the page.
const PICTURE: &str = "HOLDFAST_PAGE_PICTURE";

async fn browse(edge: &Edge, action: &str) -> Result<String> {
    let mut browsers = ["chromium", "chromium-browser", "google-chrome"].into_iter();
    let browser = browsers.find_map(|name| which::which(name).ok());
    let profile = tempfile::tempdir()?;
    let mut command = edge.cluster.command(
        &edge.name,
        browser.context("there is no Chromium; run `make setup`")?,
    );
    // On a node it runs as root, where it starts only without its sandbox.
    command.args("--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking".split(' '));
    command.args(
        "--disable-component-update --disable-sync --no-proxy-server --window-size=900,720"
            .split(' '),
    );
    command.arg(format!("--user-data-dir={}", profile.path().display()));
    let output = command
        .arg(action)
        .arg(format!("http://127.0.0.1:{ADMIN_PORT}/"))
        .output();
    let output = tokio::time::timeout(WAIT_TIMEOUT, output).await??;
    ensure!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

async fn until_shown(edge: &Edge, words: &[&str]) -> Result<String> {
    wait::until(
        &format!("the page to show {words:?}"),
        WAIT_TIMEOUT,
        || async {
            let page = browse(edge, "--dump-dom").await?;
            ensure!(
                words.iter().all(|words| page.contains(words)),
                "it is {page}"
            );
            Ok(Some(page))
        },
    )
    .await
}

#[tokio::test]
async fn the_page_shows_the_link_the_nodes_and_the_unwell_pods() -> Result<()> {
    let edge = Edge::start_as(NodeSpec::new("shop-1", "high-street")).await?;
    let cluster = edge.cluster;
    cluster
        .add_nodes(&["shop-2", "shop-3"].map(|name| NodeSpec::new(name, "high-street")))
        .await?;
    cluster.wait_until_pooled("high-street").await?;
    let pod = |name: &str, node: &str, gates| {
        let spec = json!({
            "nodeName": node, "serviceAccountName": "app", "tolerations": [{"operator": "Exists"}],
            "readinessGates": gates, "containers": [{"name": "main", "image": "none"}],
        });
        edge.create("pods", json!({"metadata": {"name": name}, "spec": spec}))
    };
    pod("till", "shop-1", json!([])).await?;
    pod("printer", "shop-3", json!([])).await?;
    until_shown(
        &edge,
        &["cloud is up", "Nodes alive: 3 of 3", "All pods are well"],
    )
    .await?;
    pod(
        "scale",
        "shop-2",
        json!([{"conditionType": "holdfast.dev/never"}]),
    )
    .await?;
    until_shown(&edge, &["shop-1/scale", "It runs, but is not ready"]).await?;

    for node in ["shop-1", "shop-2"] {
        cluster.answer_with(node, 503).await?;
    }
    cluster.power_off("shop-3").await?;
    let words = [
        "cloud is down",
        "Since 20",
        "it answers 503",
        "Nodes alive: 2 of 3",
        "Dead",
        "Pods unwell: 2",
        "shop-1/printer",
    ];
    let page = until_shown(&edge, &words).await?;
    for outside in ["<script", "<link", "src=", "href=", "url(", "<form"] {
        assert!(!page.contains(outside), "{page}");
    }
    if let Ok(file) = std::env::var(PICTURE) {
        browse(&edge, &format!("--screenshot={file}")).await?;
    }
    for node in ["shop-2", "shop-3"] {
        cluster.remove_node(node).await?;
    }
    edge.finish().await
}

#[tokio::test]
async fn the_page_tells_no_route_from_dns_and_tls() -> Result<()> {
    let hubs_own_listener = format!("https://127.0.0.1:{ADMIN_PORT}");
    let servers = [
        &format!("https://{}", API_ADDRESSES[0]),
        "https://cloud.invalid:6443",
        &hubs_own_listener,
    ];
    let edge = Edge::start_as(NodeSpec {
        hub_config: json!({"servers": servers}),
        ..spec("causes")
    })
    .await?;
    let mut ip = edge.cluster.command(&edge.name, "ip");
    ip.args([
        "route",
        "add",
        "unreachable",
        &API_ADDRESSES[0].ip().to_string(),
    ]);
    ensure!(ip.status().await?.success());
    let no_route = format!("{}: no route", API_ADDRESSES[0]);
    until_shown(
        &edge,
        &[
            &no_route,
            "cloud.invalid:6443: DNS",
            &format!("{hubs_own_listener}: TLS fails"),
        ],
    )
    .await?;
    edge.finish().await
}
