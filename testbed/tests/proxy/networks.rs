//! An uplink that goes through a proxy.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use holdfast_testbed::{API_ADDRESSES, Process};
use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::edge::Edge;

const PROXY: &str = "http://till:secret@127.0.0.1:3128";

/// Returns the heads of the requests that it gets. It reaches the API server from the cloud.
async fn start_proxy(edge: &Edge) -> Result<Arc<Mutex<Vec<String>>>> {
    let (cluster, heads) = (edge.cluster, Arc::<Mutex<Vec<String>>>::default());
    let listener = (cluster.listen(&edge.name, SocketAddr::from(([127, 0, 0, 1], 3128)))).await?;
    let seen = heads.clone();
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let seen = seen.clone();
            tokio::spawn(async move {
                let (mut near, mut head) = (BufReader::new(near), String::new());
                while near.read_line(&mut head).await? > 2 {}
                seen.lock().push(head);
                let mut far = (cluster.connect(holdfast_testbed::CLOUD, API_ADDRESSES[0])).await?;
                near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                anyhow::Ok(tokio::io::copy_bidirectional(&mut near, &mut far).await?)
            });
        }
    });
    Ok(heads)
}

#[tokio::test]
async fn the_uplink_takes_the_proxy_of_the_environment_or_the_kubeconfig() -> Result<()> {
    let edge = Edge::start("proxied").await?;
    let (heads, maps) = (start_proxy(&edge).await?, edge.path("configmaps"));
    let disk = edge.cluster.hub_state_dir(&edge.name).with_file_name("");
    let config: serde_json::Value = serde_json::from_slice(&std::fs::read(disk.join("hub.yaml"))?)?;
    let kubeconfig = config["kubeconfig"].as_str().unwrap();
    edge.cluster.kill(&edge.name, Process::Hub).await?;

    let server = API_ADDRESSES[0].ip().to_string();
    for (url, exceptions, is_proxied) in [
        (None, "", true),
        (None, &server[..], false),
        (Some(PROXY), "*", true),
    ] {
        let mut settings: serde_json::Value = serde_json::from_slice(&std::fs::read(kubeconfig)?)?;
        settings["clusters"][0]["cluster"]["proxy-url"] = json!(url);
        std::fs::write(kubeconfig, settings.to_string())?;
        // With the uplink cut, only the proxy leads to the API server.
        match is_proxied {
            true => edge.cluster.cut(&edge.name).await?,
            false => edge.cluster.heal(&edge.name).await?,
        }
        heads.lock().clear();
        let script = "HTTPS_PROXY=$1 NO_PROXY=$2 no_proxy= holdfast-hub run --config \"$0\" & read -r _; kill $!; wait";
        let mut hub = edge.cluster.command(&edge.name, "sh");
        hub.args(["-c", script]).arg(disk.join("hub.yaml"));
        hub.args([PROXY, exceptions]);
        let hub = hub
            .stdin(std::process::Stdio::piped())
            .stderr(std::process::Stdio::piped())
            .spawn()?;
        let is_up = edge.until_status("/uplink", json!("up")).await;
        let answer = edge.pod.get(&maps).await?;
        let log = String::from_utf8(hub.wait_with_output().await?.stderr)?;
        assert!(
            is_up.is_ok() && answer.code == 200 && !answer.is_cached(),
            "{log}"
        );
        assert!(
            log.contains("the hub has started") && !log.contains("secret"),
            "{log}"
        );

        let heads = heads.lock();
        assert_eq!(!heads.is_empty(), is_proxied);
        for head in heads.iter() {
            assert!(
                head.starts_with(&format!("CONNECT {} ", API_ADDRESSES[0])),
                "{head}"
            );
            assert!(head.contains("Basic dGlsbDpzZWNyZXQ="), "{head}");
        }
    }
    edge.start_hub().await?;
    edge.finish().await
}
