//! Offline, the hub says what it knows and admits what it does not.

use anyhow::Result;
use serde_json::{Value, json};

use crate::client::{Client, JSON, METADATA_LIST, PROTOBUF, TABLE, text};
use crate::edge::{Edge, HISTORY};

const STREAMING: &str =
    "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

async fn all_pages(client: &Client, collection: &str, limit: usize) -> Result<Vec<Vec<String>>> {
    let (mut pages, mut token) = (Vec::new(), String::new());
    while pages.is_empty() || !token.is_empty() {
        let page = client
            .get(&format!("{collection}?limit={limit}&continue={token}"))
            .await?;
        token = text(&page.ok(), "continue");
        pages.push(page.names());
    }
    Ok(pages)
}

async fn custom_resource(edge: &Edge) -> Result<String> {
    let definition = json!({"metadata": {"name": "widgets.example.com"}, "spec": {
        "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [{"name": "v1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}],
    }});
    edge.admin
        .call(
            "POST",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &definition,
        )
        .await?
        .ok();
    let widgets = format!("/apis/example.com/v1/namespaces/{}/widgets", edge.name);
    edge.until_code(&edge.admin, &widgets, 200).await?;
    let deep = (0..100).fold(json!("}]\""), |inner, _| json!({"items": inner}));
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": deep});
    edge.admin.call("POST", &widgets, &widget).await?.ok();
    Ok(widgets)
}

#[tokio::test]
async fn views_answer_as_the_api_server_would_after_a_restart() -> Result<()> {
    let edge = Edge::start("views").await?;
    for (name, labels) in [
        ("a", json!({"tier": "web", "n": "1"})),
        ("b", json!({"tier": "db", "n": "7"})),
        ("c", json!({})),
        ("d", json!({"tier": ""})),
    ] {
        edge.config_map(name, labels, 60_000).await?;
    }
    for (name, kind) in [("x", "Opaque"), ("y", "example.com/other")] {
        edge.create("secrets", json!({"metadata": {"name": name}, "type": kind}))
            .await?;
    }
    let (maps, secrets, widgets) = (
        edge.path("configmaps"),
        edge.path("secrets"),
        custom_resource(&edge).await?,
    );
    let history = HISTORY.read().await;
    all_pages(&edge.pod, &maps, 2).await?;
    drop(history);
    assert_eq!(
        edge.pod
            .accepting(PROTOBUF)
            .with("accept-encoding", "gzip")
            .get(&maps)
            .await?
            .header("content-encoding"),
        Some("gzip")
    );
    edge.pod.accepting(METADATA_LIST).get(&maps).await?.ok();
    edge.pod.get(&widgets).await?.ok();
    let table = edge
        .pod
        .accepting(TABLE)
        .get(&edge.path("serviceaccounts"))
        .await?;
    for accept in [JSON, PROTOBUF] {
        let mut watch = edge
            .pod
            .accepting(accept)
            .watch(&format!("{secrets}?{STREAMING}"))
            .await?;
        while watch.expect().await? != "END" {}
    }
    edge.cut().await?;
    edge.restart_hub().await?;

    let label_selectors = [
        "",
        "tier",
        "!tier",
        "tier=web",
        "tier==",
        "tier!=web",
        "tier in (web, db)",
        "tier notin (web,)",
        "n>3",
        "n<3,tier",
        "tier=none",
    ];
    let escape = |selector: &str| {
        selector
            .bytes()
            .map(|byte| format!("%{byte:02x}"))
            .collect::<String>()
    };
    let mut lists = Vec::from(
        label_selectors.map(|selector| format!("{maps}?labelSelector={}", escape(selector))),
    );
    lists.extend(
        ["metadata.name=b", "metadata.name!=b", "metadata.name=none"]
            .map(|selector| format!("{maps}?fieldSelector={}", escape(selector))),
    );
    lists.extend(
        ["type=Opaque", "type!=Opaque"]
            .map(|selector| format!("{secrets}?fieldSelector={}", escape(selector))),
    );
    for client in [edge.pod.clone(), edge.pod.accepting(PROTOBUF)] {
        let direct = edge.directly(&client);
        for target in &lists {
            let (cached, truth) = (client.get(target).await?, direct.get(target).await?);
            assert!(cached.is_cached());
            assert_eq!(
                (cached.names(), &cached.ok()["kind"]),
                (truth.names(), &truth.ok()["kind"]),
                "{target}"
            );
        }
        assert!(client.get(&maps).await?.ok()["items"] == direct.get(&maps).await?.ok()["items"]);
        assert_eq!(
            all_pages(&client, &maps, 2).await?,
            [vec!["a", "b"], vec!["c", "d"], vec!["kube-root-ca.crt"]]
        );
        for target in [format!("{maps}/b"), format!("{secrets}/x")] {
            assert!(
                client.get(&target).await?.ok() == direct.get(&target).await?.ok(),
                "{target}"
            );
        }
        let mut watch = client
            .watch(&format!("{maps}?{STREAMING}&labelSelector=n"))
            .await?;
        assert_eq!(
            [
                watch.expect().await?,
                watch.expect().await?,
                watch.expect().await?
            ],
            ["ADDED a", "ADDED b", "END"]
        );
    }
    for (client, target) in [
        (edge.pod.accepting(METADATA_LIST), &maps),
        (edge.pod.clone(), &widgets),
    ] {
        assert_eq!(
            client.get(target).await?.ok()["items"],
            edge.directly(&client).get(target).await?.ok()["items"]
        );
    }
    assert_eq!(
        edge.pod
            .accepting(TABLE)
            .get(&edge.path("serviceaccounts"))
            .await?
            .body,
        table.body
    );
    let absent = format!("{maps}/absent");
    let (cached, truth) = (
        edge.pod.get(&absent).await?,
        edge.directly(&edge.pod).get(&absent).await?,
    );
    assert_eq!(
        serde_json::from_slice::<Value>(&cached.body)?,
        serde_json::from_slice::<Value>(&truth.body)?
    );

    let aggregated =
        "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
    for client in [edge.pod.clone(), edge.kubelet()?] {
        for (accept, target) in [
            (JSON, "/version"),
            (JSON, "/api/v1"),
            (JSON, "/apis/apps/v1"),
            (aggregated, "/api"),
        ] {
            let (cached, truth) = (
                client.accepting(accept).get(target).await?,
                edge.admin.accepting(accept).get(target).await?,
            );
            assert_eq!(
                (cached.header("content-type"), cached.ok()),
                (truth.header("content-type"), truth.ok())
            );
        }
    }
    let kubectl = edge
        .cluster
        .command(&edge.name, "kubectl")
        .args(["api-resources", "-o", "name"])
        .output()
        .await?;
    assert!(
        String::from_utf8(kubectl.stdout)?.contains("deployments.apps"),
        "{:?}",
        kubectl.stderr
    );
    edge.finish().await
}

#[tokio::test]
async fn what_is_not_known_is_never_invented() -> Result<()> {
    let edge = Edge::start("unknown").await?;
    for (name, tier) in [("a", "web"), ("b", "db"), ("c", "db")] {
        edge.config_map(name, json!({"tier": tier}), 1).await?;
    }
    let maps = edge.path("configmaps");
    let web = format!("{maps}?labelSelector=tier%3Dweb");
    let version: u64 = edge.pod.get(&web).await?.version().parse()?;
    let token = text(
        &edge.pod.get(&format!("{maps}?limit=2")).await?.ok(),
        "continue",
    );
    edge.pod.get(&format!("{maps}/c")).await?.ok();
    edge.pod.get(&edge.path("secrets")).await?.ok();
    assert_eq!(edge.pod.code(&format!("{maps}/never")).await?, 404);
    assert_eq!(edge.pod.code(&format!("{maps}/made")).await?, 404);
    edge.pod
        .call("POST", &maps, &json!({"metadata": {"name": "made"}}))
        .await?
        .ok();
    edge.cut().await?;

    let expectations = [
        (web.clone(), 200),
        (format!("{maps}/a"), 200),
        (format!("{maps}/c"), 200),
        (format!("{maps}/made"), 200),
        (format!("{maps}/never"), 404),
        (edge.path("secrets/any"), 404),
        // Only a page, a filtered list and a get have shown these.
        (maps.clone(), 503),
        (format!("{maps}?limit=2"), 503),
        (format!("{maps}/b"), 503),
        (format!("{maps}?fieldSelector=metadata.name%3Dc"), 503),
        (format!("{maps}?{STREAMING}"), 503),
        (format!("{web}&continue={token}"), 410),
        (format!("{web}&fieldSelector=data.filler%3Dx"), 503),
        (format!("{web}&resourceVersion={}", version + 1), 503),
        (
            format!(
                "{web}&resourceVersion={}&resourceVersionMatch=Exact",
                version - 1
            ),
            503,
        ),
        (format!("{web}&resourceVersion={}", version - 1), 200),
        (edge.path("pods"), 503),
        ("/api/v1/secrets".into(), 503),
    ];
    for (target, code) in expectations {
        assert_eq!(edge.pod.code(&target).await?, code, "{target}");
    }
    assert_eq!(
        edge.pod.accepting("application/yaml").code(&web).await?,
        503
    );
    assert_eq!(edge.pod.get(&edge.path("secrets")).await?.names(), [""; 0]);
    for (method, target) in [
        ("POST", maps.clone()),
        ("PATCH", format!("{maps}/a")),
        ("DELETE", format!("{maps}/a")),
        ("POST", edge.path("events")),
    ] {
        let answer = edge
            .pod
            .call(method, &target, &json!({"metadata": {"name": "a"}}))
            .await?;
        assert_eq!(
            (answer.code, answer.header("retry-after")),
            (503, None),
            "{method} {target}"
        );
    }
    edge.finish().await
}

#[tokio::test]
async fn watches_outlast_an_outage_and_resume_or_end_with_gone() -> Result<()> {
    let edge = Edge::start("watches").await?;
    let (maps, templates) = (edge.path("configmaps"), edge.path("podtemplates"));
    // Listed around the hub, which has to fetch for itself the list that the watch builds on.
    edge.config_map("old", json!({}), 1).await?;
    let from = edge.admin.get(&maps).await?.version();
    let mut resumed = Vec::new();
    for accept in [JSON, PROTOBUF] {
        resumed.push(
            edge.pod
                .accepting(accept)
                .watch(&format!("{maps}?watch=true&resourceVersion={from}"))
                .await?,
        );
    }
    edge.config_map("before", json!({}), 1).await?;
    for watch in &mut resumed {
        assert_eq!(watch.expect().await?, "ADDED before");
    }
    let from = edge.pod.get(&templates).await?.version();
    edge.cut().await?;

    let listed = edge.pod.get(&maps).await?;
    assert_eq!(listed.names(), ["before", "kube-root-ca.crt", "old"]);
    let target = format!("{maps}?watch=true&resourceVersion={}", listed.version());
    let opened_offline = edge.pod.watch(&target).await?;
    assert!(opened_offline.is_cached);
    let mut from_scratch = edge.pod.watch(&format!("{maps}?watch=true")).await?;
    for name in listed.names() {
        assert_eq!(from_scratch.expect().await?, format!("ADDED {name}"));
    }
    resumed.extend([opened_offline, from_scratch]);
    assert!(
        edge.pod
            .watch(&format!("{target}&timeoutSeconds=1"))
            .await?
            .next()
            .await?
            .is_none()
    );
    let mut compacted = edge
        .pod
        .watch(&format!("{templates}?watch=true&resourceVersion={from}"))
        .await?;
    edge.delete("configmaps/old").await?;
    edge.config_map("during", json!({}), 1).await?;
    let history = HISTORY.write().await;
    edge.cluster.compact_etcd().await?;
    drop(history);
    edge.heal().await?;

    edge.config_map("after", json!({}), 1).await?;
    for watch in &mut resumed {
        for event in ["DELETED old", "ADDED during", "ADDED after"] {
            assert_eq!(watch.expect().await?, event);
        }
    }
    assert_eq!(compacted.expect().await?, "ERROR 410");
    assert!(compacted.next().await?.is_none());
    edge.finish().await
}
