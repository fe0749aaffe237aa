//! Random callers send random requests, online and then offline. The API server is the judge of
//! every object that the hub serves them.
//!
//! `HOLDFAST_SEED` picks other requests.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use base64::prelude::*;
use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::client::{Client, JSON, METADATA_LIST, PROTOBUF, TABLE, text};
use crate::edge::Edge;
use crate::identity::token_of;

const RESOURCES: [&str; 2] = ["secrets", "configmaps"];
const NAMES: [&str; 2] = ["one", "two"];
/// For each caller, in each phase.
const REQUESTS: usize = 25;

/// The namespace's objects. A body holds one if it holds its UID, in any encoding or form.
struct Judge<'a> {
    edge: &'a Edge,
    paths_by_uid: BTreeMap<String, String>,
    seed: u64,
}

#[derive(Clone)]
struct Probe {
    caller: &'static str,
    client: Client,
    method: &'static str,
    target: String,
}

type Callers = BTreeMap<&'static str, Client>;

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

impl Probe {
    fn random(random: &mut Rng, edge: &Edge, (caller, client): (&&'static str, &Client)) -> Self {
        let (resource, name) = (
            pick(random, &RESOURCES),
            pick(random, &["one", "two", "none"]),
        );
        let all = edge.path(resource);
        let odd = [
            "/healthz".into(),
            "/version".into(),
            "/api/v1".into(),
            "/no/such/path".into(),
            format!("/api/v1/{resource}"),
            format!("{all}/"),
            format!("/{all}"),
            format!("{all}/../{resource}/{name}"),
            format!("{all}/{}", name.replace('o', "%6f")),
            format!("{all}/{name}/status"),
            format!("{all}?fieldSelector=metadata.name%3D{name};x"),
            format!("{all}?fieldSelector=metadata.name%3Done&fieldSelector="),
            format!(
                "{all}?continue=holdfast1.1.{}",
                BASE64_URL_SAFE_NO_PAD.encode("/")
            ),
            format!("{all}?watch=true&timeoutSeconds=1"),
            format!(
                "/api/v1/watch{}/{name}?timeoutSeconds=1",
                &all["/api/v1".len()..]
            ),
        ];
        let usual = [
            all.clone(),
            format!("{all}/{name}"),
            format!("{all}?limit=1"),
            format!("{all}?labelSelector=name%3D{name}"),
            format!("{all}?fieldSelector=metadata.name%3D{name}"),
        ];
        let (method, target) = match random.u8(..10) {
            0 => ("OPTIONS", "*".into()),
            // None of these can change an object.
            1 => (
                pick(random, &["HEAD", "OPTIONS", "PATCH", "POST"]),
                pick(random, &usual),
            ),
            2..5 => ("GET", pick(random, &odd)),
            _ => ("GET", pick(random, &usual)),
        };
        let app = format!("system:serviceaccount:{}:app", edge.name);
        let mut client =
            client.accepting(pick(random, &[JSON, JSON, PROTOBUF, TABLE, METADATA_LIST]));
        match random.u8(..12) {
            0 => client = client.with("impersonate-user", &app),
            1 => client = client.with("x-remote-user", &app),
            2 => client = client.with("user-agent", "kubelet/v1.34.3"),
            3 => {
                let second = edge.pod.headers["authorization"].clone();
                client.headers.append("authorization", second);
            }
            _ => {}
        }
        Self {
            caller,
            client,
            method,
            target,
        }
    }
}

impl Judge<'_> {
    /// Returns the callers that were served an object.
    async fn run(&self, probes: Vec<Probe>) -> Result<BTreeSet<&'static str>> {
        let tried = stream::iter(probes).map(|probe| self.try_one(probe));
        let served: Vec<_> = tried.buffer_unordered(12).try_collect().await?;
        Ok(served.into_iter().flatten().collect())
    }

    async fn try_one(&self, mut probe: Probe) -> Result<Option<&'static str>> {
        let mut was_served = false;
        loop {
            let Probe {
                caller,
                method,
                target,
                client,
            } = &probe;
            let what = format!("seed {}: {caller}: {method} {target}", self.seed);
            let body = if *method == "PATCH" {
                json!({})
            } else {
                Value::Null
            };
            let answer = client
                .call(method, target, &body)
                .await
                .context(what.clone())?;
            for (uid, path) in &self.paths_by_uid {
                if holds(&answer.body, uid) {
                    assert!(
                        self.may_read(client, uid, path).await?,
                        "{what} gave {path}"
                    );
                    was_served = true;
                }
            }
            let page: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
            match (text(&page, "continue"), target.split_once('?')) {
                (token, Some((all, _))) if answer.code == 200 && !token.is_empty() => {
                    probe.target = format!("{all}?limit=1&continue={token}");
                }
                _ => return Ok(was_served.then_some(*caller)),
            }
        }
    }

    /// Whether the API server itself gives the object to this very caller.
    async fn may_read(&self, client: &Client, uid: &str, path: &str) -> Result<bool> {
        let mut direct = self.edge.directly(client).accepting(JSON);
        // A request with a token is the token's alone at the hub, and never has the node's rights.
        direct
            .certificate
            .take_if(|_| client.headers.contains_key("authorization"));
        let (all, _) = path.rsplit_once('/').unwrap();
        Ok(holds(&direct.get(path).await?.body, uid) || holds(&direct.get(all).await?.body, uid))
    }
}

fn holds(body: &[u8], uid: &str) -> bool {
    body.windows(uid.len()).any(|part| part == uid.as_bytes())
}

async fn issued(edge: &Edge, account: &str, spec: Value) -> Result<Client> {
    let path = edge.path(&format!("serviceaccounts/{account}/token"));
    let answer = edge
        .admin
        .call("POST", &path, &json!({"spec": spec}))
        .await?;
    Ok(edge
        .pod
        .with_token(answer.ok()["status"]["token"].as_str().unwrap()))
}

/// `app`'s token with other times, under the cluster's own key. No TokenRequest is that short.
fn signed_until(edge: &Edge, expires: i64) -> Result<Client> {
    let parts = Vec::from_iter(token_of(&edge.pod).split('.'));
    let mut claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(parts[1])?)?;
    json_patch::merge(&mut claims, &json!({"iat": 1, "nbf": 1, "exp": expires}));
    let signed = format!(
        "{}.{}",
        parts[0],
        BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
    );
    let key = std::fs::read_to_string(edge.cluster.dir().join("pki/tokens.key"))?;
    let (key, random) = (
        rcgen::KeyPair::from_pem(&key)?,
        ring::rand::SystemRandom::new(),
    );
    let algorithm = &ring::signature::ECDSA_P256_SHA256_FIXED_SIGNING;
    let key = ring::signature::EcdsaKeyPair::from_pkcs8(algorithm, key.serialized_der(), &random);
    let signature = key.unwrap().sign(&random, signed.as_bytes()).unwrap();
    let signature = BASE64_URL_SAFE_NO_PAD.encode(signature);
    Ok(edge.pod.with_token(&format!("{signed}.{signature}")))
}

async fn callers(edge: &Edge) -> Result<Callers> {
    let bound = async |account: &str, name: &str| {
        let mut pod = json!({"metadata": {"name": name}, "spec": {"serviceAccountName": account}});
        pod["spec"]["containers"] = json!([{"name": "main", "image": "none"}]);
        pod["spec"]["schedulerName"] = json!("none");
        edge.create("pods", pod).await?;
        let object = json!({"kind": "Pod", "apiVersion": "v1", "name": name});
        issued(edge, account, json!({"boundObjectRef": object})).await
    };
    let one_secret = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["one"], "verbs": ["get"]});
    let all_maps =
        json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]});
    let getter = edge
        .account_with("getter", one_secret, "secrets/one")
        .await?;
    let (signed, _) = token_of(&edge.pod).rsplit_once('.').unwrap();
    let (_, other_signature) = token_of(&getter).rsplit_once('.').unwrap();
    let mut anonymous = edge.pod.clone();
    anonymous.headers.clear();
    let now = jiff::Timestamp::now().as_second();
    Ok(Callers::from([
        ("valid", edge.pod.clone()),
        // It shows that the expired one differs in nothing but its time.
        ("valid, signed here", signed_until(edge, now + 3600)?),
        ("expired", signed_until(edge, now - 3600)?),
        ("unsigned", edge.pod.with_token(&format!("{signed}.AAAA"))),
        (
            "another's signature",
            edge.pod.with_token(&format!("{signed}.{other_signature}")),
        ),
        (
            "another audience",
            issued(edge, "app", json!({"audiences": ["vault"]})).await?,
        ),
        ("another pod", bound("getter", "other").await?),
        (
            "lister",
            edge.account_with("lister", all_maps, "configmaps").await?,
        ),
        ("getter", getter),
        ("pod deleted", bound("app", "doomed").await?),
        ("account deleted", edge.account("deleted").await?),
        ("binding deleted", edge.account("demoted").await?),
        ("anonymous", anonymous),
        ("kubelet", edge.kubelet()?),
    ]))
}

/// The hub learns of each loss from one refusal, which names none of what it has cached.
async fn revoke(edge: &Edge, callers: &Callers) -> Result<()> {
    edge.delete("pods/doomed").await?;
    edge.delete("serviceaccounts/deleted").await?;
    edge.unbind("demoted", &callers["binding deleted"]).await?;
    for (caller, code) in [
        ("pod deleted", 401),
        ("account deleted", 401),
        ("binding deleted", 403),
    ] {
        edge.until_code(&callers[caller], &edge.path("endpoints"), code)
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn nobody_is_served_an_object_that_the_server_would_refuse_them() -> Result<()> {
    let seed = std::env::var("HOLDFAST_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let (edge, mut random) = (Edge::start("differential").await?, Rng::with_seed(seed));
    let mut judge = Judge {
        edge: &edge,
        paths_by_uid: BTreeMap::new(),
        seed,
    };
    let mut everything = Vec::new();
    for resource in RESOURCES {
        everything.push(edge.path(resource));
        for name in NAMES {
            let object = json!({"metadata": {"name": name, "labels": {"name": name}}});
            let uid = text(&edge.create(resource, object).await?, "uid");
            let path = edge.path(&format!("{resource}/{name}"));
            everything.push(path.clone());
            judge.paths_by_uid.insert(uid, path);
        }
    }
    let callers = callers(&edge).await?;
    let plain_reads = Vec::from_iter(callers.iter().flat_map(|(caller, client)| {
        everything.iter().map(|target| Probe {
            caller,
            client: client.clone(),
            method: "GET",
            target: target.clone(),
        })
    }));
    let mut at_random = || {
        let each = callers.iter().cycle().take(callers.len() * REQUESTS);
        Vec::from_iter(each.map(|caller| Probe::random(&mut random, &edge, caller)))
    };
    let entitled = BTreeSet::from([
        "another pod",
        "getter",
        "lister",
        "valid",
        "valid, signed here",
    ]);
    let revoked = BTreeSet::from(["account deleted", "binding deleted", "pod deleted"]);

    judge.run(at_random()).await?;
    assert_eq!(judge.run(plain_reads.clone()).await?, &entitled | &revoked);
    // A watch that is open when its caller's rights end must not keep its view readable.
    let watched = format!("{}?watch=true", edge.path("secrets"));
    let mut watch = callers["binding deleted"].watch(&watched).await?;
    watch.expect().await?;
    revoke(&edge, &callers).await?;

    for restarts in [false, true] {
        edge.cut().await?;
        if restarts {
            edge.restart_hub().await?;
        }
        judge.run(at_random()).await?;
        assert_eq!(judge.run(plain_reads.clone()).await?, entitled);
        edge.heal().await?;
        judge.run(at_random()).await?;
        assert_eq!(judge.run(plain_reads.clone()).await?, entitled);
    }
    edge.finish().await
}
