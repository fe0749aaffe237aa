//! The conversion between encodings, against the API server's own two encodings of the same objects.
//!
//! No valid object has every field, so the specimens are put straight into etcd: the server does not
//! validate what it reads. They would upset other tests, so this one has a control plane to itself.
//! `HOLDFAST_SEED` picks other specimens.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use holdfast_testbed::{API_ADDRESSES, CLOUD, Cluster, Options, Process};
use holdfast_wire::accept::Encoding::{self, Json, Protobuf};
use holdfast_wire::accept::{Form, Representation};
use holdfast_wire::convert::{convert, supports};
use holdfast_wire::list::{ListHead, ListReader};
use holdfast_wire::object::{Object, TypeMeta};
use serde_json::{Value, json};

use crate::client::Client;
use crate::edge::DAY;
use crate::specimen::{Filling, Maker};

/// What a node and its add-ons read, at the least.
const PROMISED: &str = "configmaps csidrivers csinodes daemonsets deployments endpoints endpointslices events \
    ingressclasses ingresses jobs leases namespaces networkpolicies nodes persistentvolumeclaims persistentvolumes \
    pods podtemplates replicasets resourceclaims resourceslices runtimeclasses secrets serviceaccounts servicecidrs \
    services statefulsets storageclasses volumeattachments";
const MIXED_SPECIMENS: usize = 6;

struct Server {
    api: Client,
    etcd: Client,
}

struct Resource {
    type_meta: TypeMeta,
    /// Such as `apis/apps/v1`.
    root: String,
    plural: String,
    is_namespaced: bool,
}

#[tokio::test]
async fn every_field_of_every_kind_converts_as_the_api_server_writes_it() -> Result<()> {
    let seed = std::env::var("HOLDFAST_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let rng = &mut fastrand::Rng::with_seed(seed);
    let cluster = Cluster::start(Options {
        controllers: 0,
        manifests: false,
        // Lists then show at once what is put into etcd.
        api_server_flags: vec!["--watch-cache=false".into()],
        ..Options::default()
    })
    .await?;
    for process in [Process::ControllerManager, Process::Scheduler] {
        cluster.kill(CLOUD, process).await?;
    }
    let server = Server::of(Box::leak(Box::new(cluster)))?;
    let mut fillings = vec![Filling::Full, Filling::Zero, Filling::Bare];
    fillings.extend([Filling::Mixed; MIXED_SPECIMENS]);

    let mut unchecked = BTreeSet::from_iter(PROMISED.split_whitespace());
    for (root, resources) in server.supported_resources().await? {
        let document = server.api.get(&format!("/openapi/v3/{root}")).await?.ok();
        let schemas = &document["components"]["schemas"];
        for resource in resources {
            for (index, &filling) in fillings.iter().enumerate() {
                let specimen = Maker {
                    schemas,
                    filling,
                    rng,
                }
                .make(resource.schema(schemas)?);
                server
                    .plant(&resource, &format!("specimen-{index}"), specimen)
                    .await?;
            }
            for form in [Form::Whole, Form::Metadata] {
                let compared = server.compare_lists(&resource, form).await;
                let count =
                    compared.with_context(|| format!("{root}/{}, seed {seed}", resource.plural))?;
                assert!(count >= fillings.len(), "only {count} {}", resource.plural);
            }
            unchecked.remove(&*resource.plural);
        }
    }
    assert!(unchecked.is_empty(), "not converted: {unchecked:?}");

    let absent = "/api/v1/namespaces/absent";
    let json = server.api.get(absent).await?.body;
    let protobuf = server
        .api
        .accepting(Protobuf.media_type())
        .get(absent)
        .await?
        .body;
    let (status, protobuf) = Object::open(Protobuf, &protobuf)?;
    assert_eq!(status.kind, "Status");
    compare(&status, &json, protobuf.bytes)?;
    server.api.cluster.stop().await
}

/// Each of the server's encodings must convert to the other.
fn compare(type_meta: &TypeMeta, json: &[u8], protobuf: &[u8]) -> Result<()> {
    let converted = |encoding, bytes, to| {
        let converted = convert(type_meta, Object { encoding, bytes }, to)?;
        ensure!(converted.lost.is_empty(), "lost {:?}", converted.lost);
        Ok(converted.bytes)
    };
    let mut expected: Value = serde_json::from_slice(json)?;
    let members = expected.as_object_mut().unwrap();
    members.retain(|name, _| name != "kind" && name != "apiVersion");
    let name = &expected["metadata"]["name"];
    let ours = serde_json::from_slice(&converted(Protobuf, protobuf, Json)?)?;
    let difference = json_patch::diff(&ours, &expected);
    ensure!(
        difference.is_empty(),
        "the JSON of {name} needs {difference}"
    );

    let ours = converted(Json, json, Protobuf)?;
    let same = ours
        .iter()
        .zip(protobuf)
        .take_while(|(a, b)| a == b)
        .count();
    ensure!(
        ours == protobuf,
        "the protobuf of {name} differs from byte {same}:\n{}\nis not\n{}",
        ours[same..].escape_ascii(),
        protobuf[same..].escape_ascii()
    );
    Ok(())
}

impl Server {
    fn of(cluster: &'static Cluster) -> Result<Self> {
        let etcd = Client {
            cluster,
            host: CLOUD.into(),
            address: SocketAddr::from(([127, 0, 0, 1], 2379)),
            authority: None,
            certificate: None,
            headers: http::HeaderMap::new(),
        };
        let api = Client {
            address: API_ADDRESSES[0],
            authority: Some(cluster.ca_pem().into()),
            certificate: Some(cluster.credentials("tester", &["system:masters"], DAY)?),
            ..etcd.clone()
        };
        Ok(Self {
            api,
            etcd: etcd.with("host", "localhost"),
        })
    }

    /// By the root of their paths.
    async fn supported_resources(&self) -> Result<Vec<(String, Vec<Resource>)>> {
        let index = self.api.get("/openapi/v3").await?.ok();
        let roots = index["paths"].as_object().unwrap().keys();
        let mut groups = Vec::new();
        for root in roots.filter(|root| {
            *root == "api/v1" || root.starts_with("apis/") && root.matches('/').count() == 2
        }) {
            let discovery = self.api.get(&format!("/{root}")).await?.ok();
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            let resources = discovery["resources"]
                .as_array()
                .unwrap()
                .iter()
                .map(|resource| Resource {
                    type_meta: TypeMeta {
                        kind: text(&resource["kind"]),
                        api_version: text(&discovery["groupVersion"]),
                    },
                    root: root.clone(),
                    plural: text(&resource["name"]),
                    is_namespaced: resource["namespaced"] == true,
                });
            let supported = resources
                .filter(|resource| supports(&resource.type_meta) && !resource.plural.contains('/'));
            groups.push((root.clone(), Vec::from_iter(supported)));
        }
        groups.retain(|(_, resources)| !resources.is_empty());
        Ok(groups)
    }

    /// Leaves the object in etcd as the server stores one, which is in protobuf of its own making.
    async fn plant(&self, resource: &Resource, name: &str, mut object: Value) -> Result<()> {
        let namespace = if resource.is_namespaced {
            "default"
        } else {
            ""
        };
        object["kind"] = json!(resource.type_meta.kind);
        object["apiVersion"] = json!(resource.type_meta.api_version);
        object["metadata"]["name"] = json!(name);
        object["metadata"]["namespace"] = json!(namespace);
        let (key, path) = resource.places(name);
        self.store(&key, object.to_string().as_bytes()).await?;
        // The first round drops the one thing that only protobuf can tell: empty bytes from none.
        for encoding in [Json, Protobuf] {
            let answer = self.api.accepting(encoding.media_type()).get(&path).await?;
            ensure!(answer.code == 200, "{path}: {answer:?}");
            self.store(&key, &answer.body).await?;
        }
        Ok(())
    }

    async fn store(&self, key: &str, value: &[u8]) -> Result<()> {
        let entry =
            json!({"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(value)});
        self.etcd.call("POST", "/v3/kv/put", &entry).await?.ok();
        Ok(())
    }

    /// Compares the specimens and the cluster's own objects, and returns how many there are.
    async fn compare_lists(&self, resource: &Resource, form: Form) -> Result<usize> {
        let path = format!("/{}/{}", resource.root, resource.plural);
        let (head, json) = self.list(&path, Json, form).await?;
        let version = head.meta.resource_version;
        let same = format!("{path}?resourceVersion={version}&resourceVersionMatch=Exact");
        let (_, protobuf) = self.list(&same, Protobuf, form).await?;
        ensure!(
            json.len() == protobuf.len(),
            "the two lists differ in length"
        );
        let mut type_meta = head.type_meta;
        type_meta.kind.truncate(type_meta.kind.len() - "List".len());
        for (json, protobuf) in json.iter().zip(&protobuf) {
            compare(&type_meta, json, protobuf)?;
        }
        Ok(json.len())
    }

    async fn list(
        &self,
        target: &str,
        encoding: Encoding,
        form: Form,
    ) -> Result<(ListHead, Vec<Vec<u8>>)> {
        let accept = Representation { encoding, form }.accept(true);
        let answer = self.api.accepting(&accept).get(target).await?;
        ensure!(answer.code == 200, "{target}: {answer:?}");
        let mut items = Vec::new();
        let head = ListReader::new(encoding).feed(&answer.body, |item| {
            items.push(item.bytes.to_vec());
            Ok(())
        })?;
        Ok((head.context("the list is cut short")?, items))
    }
}

impl Resource {
    fn schema<'a>(&self, schemas: &'a Value) -> Result<&'a Value> {
        let TypeMeta { kind, api_version } = &self.type_meta;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let wanted = json!([{"group": group, "version": version, "kind": kind}]);
        let mut all = schemas.as_object().unwrap().values();
        let found = all.find(|schema| schema["x-kubernetes-group-version-kind"] == wanted);
        found.with_context(|| format!("no schema for {wanted}"))
    }

    /// An object's key in etcd, and its path.
    fn places(&self, name: &str) -> (String, String) {
        let Self { root, plural, .. } = self;
        let folder = match plural.as_str() {
            "endpoints" => "services/endpoints",
            "ingresses" => "ingress",
            "nodes" => "minions",
            "replicationcontrollers" => "controllers",
            "services" => "services/specs",
            plural => plural,
        };
        match self.is_namespaced {
            true => (
                format!("/registry/{folder}/default/{name}"),
                format!("/{root}/namespaces/default/{plural}/{name}"),
            ),
            false => (
                format!("/registry/{folder}/{name}"),
                format!("/{root}/{plural}/{name}"),
            ),
        }
    }
}
