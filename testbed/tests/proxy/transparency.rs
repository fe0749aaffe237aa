//! Online, a client cannot tell the hub from the API server.

use std::io::Read;

use anyhow::Result;
use serde_json::{Value, json};

use crate::client::{Answer, Client, JSON, METADATA_LIST, PROTOBUF, TABLE, Watch, text};
use crate::edge::{Edge, HISTORY};

/// All that a response says, but for what differs between any two.
fn essence(answer: Answer) -> (u16, Vec<String>, Vec<u8>) {
    let mut body = answer.body.to_vec();
    if answer.header("content-encoding") == Some("gzip") {
        body.clear();
        flate2::read::MultiGzDecoder::new(&*answer.body)
            .read_to_end(&mut body)
            .unwrap();
    }
    let mut headers: Vec<String> = (answer.headers.iter())
        .map(|(name, value)| match name.as_str() {
            "date" | "audit-id" => name.to_string(),
            _ => format!("{name}: {value:?}"),
        })
        .collect();
    headers.sort();
    (answer.code, headers, body)
}

async fn assert_same(
    edge: &Edge,
    client: &Client,
    method: &str,
    target: &str,
    body: Value,
) -> Result<u16> {
    let proxied = essence(client.call(method, target, &body).await?);
    let direct = essence(edge.directly(client).call(method, target, &body).await?);
    assert_eq!(
        (proxied.0, &proxied.1),
        (direct.0, &direct.1),
        "{method} {target}"
    );
    assert!(
        proxied.2 == direct.2,
        "{method} {target}: the bodies differ"
    );
    Ok(proxied.0)
}

#[tokio::test]
async fn reads_and_errors_match_a_direct_connection_byte_for_byte() -> Result<()> {
    let edge = Edge::start("same").await?;
    let _history = HISTORY.read().await;
    for (name, size) in [("a", 10), ("b", 200_000), ("c", 10)] {
        edge.config_map(name, json!({"size": size.to_string()}), size)
            .await?;
    }
    let maps = edge.path("configmaps");
    let at = format!(
        "resourceVersion={}&resourceVersionMatch=Exact",
        edge.admin.get(&maps).await?.version()
    );
    let token = text(
        &edge.pod.get(&format!("{maps}?{at}&limit=2")).await?.ok(),
        "continue",
    );
    let reads = [
        (format!("{maps}?{at}"), 200),
        (format!("{maps}?{at}&limit=2"), 200),
        (format!("{maps}?continue={token}&limit=2"), 200),
        (
            format!("{maps}?{at}&labelSelector=size%3D10&pretty=true"),
            200,
        ),
        (format!("{maps}/b"), 200),
        (format!("{maps}/absent"), 404),
        (format!("{maps}?labelSelector=%21%21"), 400),
        (format!("{maps}?fieldSelector=spec.none%3D1"), 400),
        ("/api/v1/nodes".into(), 403),
        ("/apis/apps/v1".into(), 200),
    ];
    for accept in [JSON, PROTOBUF, "application/yaml"] {
        for client in [
            edge.pod.accepting(accept),
            edge.pod.accepting(accept).with("accept-encoding", "gzip"),
        ] {
            for (target, code) in &reads {
                assert_eq!(
                    assert_same(&edge, &client, "GET", target, Value::Null).await?,
                    *code,
                    "{target}"
                );
            }
        }
    }
    let zipped = edge.pod.with("accept-encoding", "gzip").get(&maps).await?;
    assert_eq!(zipped.header("content-encoding"), Some("gzip"));
    let metadata = edge.pod.accepting(METADATA_LIST);
    assert_eq!(
        assert_same(&edge, &metadata, "GET", &reads[0].0, Value::Null).await?,
        200
    );
    assert_eq!(
        edge.pod.accepting(TABLE).get(&maps).await?.ok()["rows"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
    let refused = [
        (
            "POST",
            maps.clone(),
            json!({"metadata": {"name": "a"}}),
            409,
        ),
        (
            "POST",
            maps.clone(),
            json!({"metadata": {"name": "Not Valid"}}),
            422,
        ),
        (
            "PUT",
            format!("{maps}/a"),
            json!({"metadata": {"name": "a", "resourceVersion": "1"}}),
            409,
        ),
        ("PUT", maps.clone(), json!({}), 405),
        ("DELETE", format!("{maps}/absent"), Value::Null, 404),
        ("HEAD", "/version".into(), Value::Null, 403),
    ];
    for (method, target, body, code) in refused {
        assert_eq!(
            assert_same(&edge, &edge.pod, method, &target, body).await?,
            code,
            "{method} {target}"
        );
    }
    assert_eq!(
        assert_same(
            &edge,
            &edge.pod.with_token("wrong"),
            "GET",
            &maps,
            Value::Null
        )
        .await?,
        401
    );
    edge.finish().await
}

#[tokio::test]
async fn writes_arrive_and_watches_carry_them() -> Result<()> {
    let edge = Edge::start("verbs").await?;
    let (maps, large) = (edge.path("configmaps"), "x".repeat(900_000));
    let streaming =
        "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    let mut watches = Vec::new();
    for accept in [JSON, PROTOBUF] {
        let mut watch = edge
            .pod
            .accepting(accept)
            .watch(&format!("{maps}?watch=1&{streaming}"))
            .await?;
        assert_eq!(
            [watch.expect().await?, watch.expect().await?],
            ["ADDED kube-root-ca.crt", "END"]
        );
        watches.push(watch);
    }
    let created = edge
        .pod
        .call(
            "POST",
            &maps,
            &json!({"metadata": {"name": "a"}, "typo": 1}),
        )
        .await?;
    assert_eq!(created.code, 201);
    assert!(
        created
            .header("warning")
            .is_some_and(|warning| warning.contains("typo"))
    );
    edge.pod
        .call(
            "PUT",
            &format!("{maps}/a"),
            &json!({"metadata": {"name": "a"}, "data": {"k": large}}),
        )
        .await?
        .ok();
    edge.pod
        .call("PATCH", &format!("{maps}/a"), &json!({"data": {"l": "m"}}))
        .await?
        .ok();
    assert!(
        edge.admin.get(&format!("{maps}/a")).await?.ok()["data"] == json!({"k": large, "l": "m"})
    );
    edge.pod
        .call(
            "DELETE",
            &format!("{maps}?fieldSelector=metadata.name%3Da"),
            &Value::Null,
        )
        .await?
        .ok();
    for watch in &mut watches {
        for event in ["ADDED a", "MODIFIED a", "MODIFIED a", "DELETED a"] {
            assert_eq!(watch.expect().await?, event);
        }
    }
    edge.finish().await
}

#[tokio::test]
async fn a_stalled_client_and_many_watches_hold_nobody_up() -> Result<()> {
    let edge = Edge::start("stall").await?;
    let maps = edge.path("configmaps");
    let from = edge.pod.get(&maps).await?.version();
    let target = format!("{maps}?watch=true&resourceVersion={from}");
    let (mut stalled, mut brisk) = (
        edge.pod.watch(&target).await?,
        edge.pod.watch(&target).await?,
    );
    // More than the API server allows on one connection.
    let mut connection = edge.pod.connect().await?;
    let mut quiet = Vec::new();
    for _ in 0..150 {
        let request = edge.pod.request(
            "GET",
            &format!("{target}&fieldSelector=metadata.name%3Dlast"),
            Vec::new(),
        )?;
        quiet.push(Watch::new(connection.send_request(request).await?)?);
    }
    for number in 0..8 {
        edge.config_map(&format!("big-{number}"), json!({}), 700_000)
            .await?;
        assert_eq!(brisk.expect().await?, format!("ADDED big-{number}"));
    }
    edge.config_map("last", json!({}), 1).await?;
    for watch in quiet.iter_mut().chain([&mut brisk]) {
        assert_eq!(watch.expect().await?, "ADDED last");
    }
    for number in 0..8 {
        assert_eq!(stalled.expect().await?, format!("ADDED big-{number}"));
    }
    edge.finish().await
}

#[tokio::test]
async fn oversized_requests_are_refused_and_the_hub_goes_on() -> Result<()> {
    let edge = Edge::start("limits").await?;
    let maps = edge.path("configmaps");
    let too_long = edge
        .pod
        .with("x-filler", &"x".repeat(70_000))
        .code(&maps)
        .await;
    assert!(!matches!(too_long, Ok(code) if code != 431), "{too_long:?}");
    let huge = edge
        .pod
        .call(
            "POST",
            &maps,
            &json!({"data": {"k": "x".repeat(3_200_000)}}),
        )
        .await?;
    assert_eq!(huge.code, 413);
    let long_query = format!("{maps}?labelSelector={}", vec!["%21a"; 2000].join(","));
    assert_eq!(edge.pod.code(&long_query).await?, 200);
    edge.finish().await
}
