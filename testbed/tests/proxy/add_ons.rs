//! Reviews, pods' own tokens and writes that change nothing: offline, each is answered as the API
//! server last did, to the same caller and no other.

use anyhow::Result;
use serde_json::{Value, json};

use crate::edge::Edge;

const TOKEN_REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";
const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

#[tokio::test]
async fn a_review_is_repeated_only_to_who_asked_it() -> Result<()> {
    let edge = Edge::start("reviews").await?;
    let (kubelet, user) = (edge.kubelet()?, "system:serviceaccount:reviews:app");
    let token = edge.cluster.token(&edge.name, "app").await?;
    let of_token = |token: &str| (TOKEN_REVIEWS, json!({"spec": {"token": token}}));
    let of_access = |namespace: &str| {
        let asked = json!({"verb": "get", "resource": "pods", "namespace": namespace});
        (
            ACCESS_REVIEWS,
            json!({"spec": {"user": user, "resourceAttributes": asked}}),
        )
    };
    let asked = [
        of_token(&token),
        of_token("forged"),
        of_access("reviews"),
        of_access("default"),
    ];
    let mut online = Vec::new();
    for (path, review) in &asked {
        online.push(kubelet.call("POST", path, review).await?.ok());
    }
    let is_granted =
        |it: &Value| it["status"]["authenticated"] == true || it["status"]["allowed"] == true;
    assert_eq!(
        Vec::from_iter(online.iter().map(is_granted)),
        [true, false, true, false]
    );
    edge.pod.get(&edge.path("configmaps")).await?.ok();

    edge.cut().await?;
    edge.restart_hub().await?;
    for ((path, review), online) in asked.iter().zip(online) {
        assert_eq!(kubelet.call("POST", path, review).await?.ok(), online);
        assert_eq!(edge.pod.call("POST", path, review).await?.code, 503);
    }
    for (path, review) in [of_token(&format!("{token}A")), of_access("kube-system")] {
        assert_eq!(kubelet.call("POST", path, &review).await?.code, 503);
    }
    edge.finish().await
}

#[tokio::test]
async fn a_pod_gets_its_token_again_until_it_is_refused() -> Result<()> {
    let edge = Edge::start("minting").await?;
    let (maps, other) = (edge.path("configmaps"), edge.account("other").await?);
    edge.account("plugin").await?;
    other.get(&maps).await?.ok();
    let path = edge.path("serviceaccounts/plugin/token");
    let request = json!({"spec": {"expirationSeconds": 3600}});
    let issued = edge.pod.call("POST", &path, &request).await?.ok();
    let plugin = (edge.pod).with_token(issued["status"]["token"].as_str().unwrap());
    plugin.get(&maps).await?.ok();

    edge.cut().await?;
    edge.restart_hub().await?;
    assert_eq!(edge.pod.call("POST", &path, &request).await?.ok(), issued);
    assert!(plugin.get(&maps).await?.is_cached());
    assert_eq!(other.call("POST", &path, &request).await?.code, 503);
    let wider = json!({"spec": {"expirationSeconds": 3600, "audiences": ["vault"]}});
    assert_eq!(edge.pod.call("POST", &path, &wider).await?.code, 503);

    edge.heal().await?;
    edge.unbind("app", &edge.pod).await?;
    assert_eq!(edge.pod.call("POST", &path, &request).await?.code, 403);
    edge.cut().await?;
    assert_eq!(edge.pod.call("POST", &path, &request).await?.code, 503);
    edge.finish().await
}

#[tokio::test]
async fn a_write_that_changes_nothing_gets_the_servers_answer() -> Result<()> {
    let edge = Edge::start("no-change").await?;
    let (maps, own) = (edge.path("configmaps"), edge.path("configmaps/own"));
    let (gone, reader) = (edge.path("configmaps/gone"), edge.account("reader").await?);
    let colour = |colour: &str| json!({"data": {"colour": colour}});
    let writes = [
        ("POST", &maps, json!({"metadata": {"name": "own"}})),
        ("PATCH", &own, colour("red")),
        (
            "PUT",
            &own,
            json!({"metadata": {"name": "own"}, "data": {"colour": "red"}}),
        ),
        ("DELETE", &gone, Value::Null),
    ];
    let start = async || {
        let mut answers = Vec::new();
        for (method, path, body) in &writes {
            let answer = edge.pod.call(method, path, body).await?;
            let body: Value = serde_json::from_slice(&answer.body)?;
            answers.push((answer.code, body["reason"].clone(), body["data"].clone()));
        }
        anyhow::Ok(answers)
    };
    start().await?;
    let online = start().await?;
    assert_eq!(
        Vec::from_iter(online.iter().map(|it| it.0)),
        [409, 200, 200, 404]
    );
    reader.get(&own).await?.ok();

    edge.cut().await?;
    edge.restart_hub().await?;
    assert_eq!(start().await?, online);
    for (client, method, path, body) in [
        (&edge.pod, "PATCH", &own, colour("blue")),
        (&edge.pod, "DELETE", &own, Value::Null),
        (
            &edge.pod,
            "POST",
            &maps,
            json!({"metadata": {"name": "new"}}),
        ),
        (&reader, "PATCH", &own, colour("red")),
    ] {
        assert_eq!(
            client.call(method, path, &body).await?.code,
            503,
            "{method} {body}"
        );
    }
    edge.finish().await
}
