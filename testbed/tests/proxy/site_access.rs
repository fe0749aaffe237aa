//! Who gets into the site API, and what it makes of the kubelet's writes. Drills have the real kubelet.

use anyhow::Result;
use base64::prelude::*;
use holdfast_testbed::Credentials;
use serde_json::{Value, json};

use crate::client::Client;
use crate::edge::Edge;

fn technician(edge: &Edge) -> Result<Client> {
    let file = edge
        .cluster
        .hub_state_dir(&edge.name)
        .join("site.kubeconfig");
    let config: Value = serde_json::from_slice(&std::fs::read(file)?)?;
    let login = config["users"][0]["user"]["client-key-data"]
        .as_str()
        .unwrap();
    let login = String::from_utf8(BASE64_STANDARD.decode(login)?)?;
    Ok(Client {
        certificate: Some(Credentials {
            certificate_pem: login.clone(),
            key_pem: login,
        }),
        ..edge.kubelet()?
    })
}

#[tokio::test]
async fn the_login_opens_the_site_api_and_nothing_else_and_only_it_does() -> Result<()> {
    let edge = Edge::start("technician").await?;
    edge.create("secrets", json!({"metadata": {"name": "login"}}))
        .await?;
    edge.bound_pod("till").await?;
    let (kubelet, site) = (edge.kubelet()?, technician(&edge)?);
    // What the hub has not seen is not known to be absent.
    let unseen = site.get("/api/v1/pods").await?;
    assert!(unseen.header("warning").unwrap().contains("not cached"));
    assert_eq!(site.code(&edge.path("pods/till")).await?, 503);
    kubelet
        .get("/api/v1/pods?fieldSelector=spec.nodeName%3Dtechnician")
        .await?
        .ok();
    assert_eq!(site.code(&edge.path("pods/absent")).await?, 404);
    let token = edge.cluster.token(&edge.name, "app").await?;
    for client in [
        site.clone(),
        site.with_token(&token),
        site.with("impersonate-user", "tester"),
    ] {
        assert_eq!(client.get("/api/v1/pods").await?.names(), ["till"]);
        for path in [
            "secrets/login",
            "secrets",
            "secrets?watch=1",
            "configmaps",
            "pods/till/proxy/",
            "pods/till/../../secrets",
        ] {
            assert_eq!(client.code(&edge.path(path)).await?, 403, "{path}");
        }
        let token = client
            .call("POST", &edge.path("serviceaccounts/app/token"), &json!({}))
            .await?;
        assert_eq!(token.code, 403);
    }
    for query in ["labelSelector=a%20b", "fieldSelector=spec.priority%3D0"] {
        assert_eq!(
            site.code(&format!("/api/v1/pods?{query}")).await?,
            400,
            "{query}"
        );
    }

    edge.cut().await?;
    edge.restart_hub().await?;
    assert_eq!(site.get("/api/v1/pods").await?.names(), ["till"]);
    let at_kubelets_listener = Client {
        certificate: None,
        ..site.clone()
    };
    let with_a_stolen_login = Client {
        certificate: site.certificate.clone(),
        ..edge.pod.clone()
    };
    for pod in [
        at_kubelets_listener.with_token(&token),
        at_kubelets_listener,
        with_a_stolen_login,
    ] {
        for path in ["/api/v1/pods", &edge.path("pods/till/log")] {
            assert!([401, 503].contains(&pod.code(path).await?), "{path}");
        }
    }
    edge.finish().await
}

#[tokio::test]
async fn a_watch_goes_on_from_its_list_and_an_event_is_counted_up() -> Result<()> {
    let edge = Edge::start("overheard").await?;
    let (kubelet, site) = (edge.kubelet()?, technician(&edge)?);
    let list_as_kubelet = async || {
        kubelet
            .get("/api/v1/pods?fieldSelector=spec.nodeName%3Doverheard")
            .await
    };
    let uid = edge.bound_pod("till").await?["metadata"]["uid"].clone();
    edge.bound_pod("old").await?;
    list_as_kubelet().await?.ok();
    let version = site.get("/api/v1/pods").await?.ok()["metadata"]["resourceVersion"].clone();
    edge.delete("pods/old").await?;
    edge.bound_pod("new").await?;
    list_as_kubelet().await?.ok();
    let mut watch = site
        .watch(&format!(
            "/api/v1/pods?watch=1&resourceVersion={}",
            version.as_str().unwrap()
        ))
        .await?;
    assert_eq!(
        [watch.expect().await?, watch.expect().await?],
        ["DELETED old", "ADDED new"]
    );
    let stale = site
        .get("/api/v1/pods?watch=1&resourceVersion=7")
        .await?
        .ok();
    assert_eq!(stale["object"]["code"], 410);

    let event = |name: &str| {
        json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": name, "namespace": "overheard"},
            "involvedObject": {"kind": "Pod", "namespace": "overheard", "name": "till", "uid": uid},
            "reason": "BackOff", "count": 1, "firstTimestamp": "2026-01-01T00:00:00Z",
        })
    };
    kubelet
        .call("POST", &edge.path("events"), &event("till.online"))
        .await?
        .ok();
    edge.cut().await?;
    kubelet
        .call("POST", &edge.path("events"), &event("till.offline"))
        .await?
        .ok();
    for name in ["till.online", "till.offline"] {
        kubelet
            .call(
                "PATCH",
                &edge.path(&format!("events/{name}")),
                &json!({"count": 5}),
            )
            .await?
            .ok();
    }
    // A flood of other events does not part one that goes on from its reason.
    for nth in 0..500 {
        let mut other = event(&format!("other.{nth}"));
        other["involvedObject"]["uid"] = json!("other");
        kubelet
            .call("POST", &edge.path("events"), &other)
            .await?
            .ok();
        if nth % 100 == 0 {
            kubelet
                .call(
                    "PATCH",
                    &edge.path("events/till.online"),
                    &json!({"count": 5}),
                )
                .await?
                .ok();
        }
    }
    let of_till = format!(
        "/api/v1/events?fieldSelector=involvedObject.uid%3D{}",
        uid.as_str().unwrap()
    );
    let seen = async || {
        let events = site.get(&of_till).await?.ok();
        let events = events["items"].as_array().unwrap().iter();
        anyhow::Ok(Value::from_iter(events.map(|it| {
            json!([it["metadata"]["name"], it["reason"], it["count"]])
        })))
    };
    assert_eq!(
        seen().await?,
        json!([
            ["till.offline", "BackOff", 5],
            ["till.online", "BackOff", 5]
        ])
    );
    // Only the queue outlasts the hub, and it has no more than the patch of what the cloud has taken.
    edge.restart_hub().await?;
    assert_eq!(
        seen().await?,
        json!([["till.offline", "BackOff", 5], ["till.online", null, 5]])
    );
    edge.finish().await
}
