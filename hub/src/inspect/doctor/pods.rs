//! What each running pod needs to start again, and whether the cache has it.

use std::collections::BTreeSet;

use holdfast_wire::json::items;
use serde_json::Value;

use holdfast_proto::names::SITE_DNS;

use super::requests::Unanswerable;
use crate::cache::{Cache, Identity};
use crate::inspect::contents::{self, Known};
use crate::inspect::finding::{Finding, Grade, Judgement};

const CLAIMS: &str = "persistentvolumeclaims";
/// Where a volume, a projected source, an `env` or an `envFrom` names another object.
const REFERENCES: [(&str, &str); 10] = [
    ("configmaps", "/configMap/name"),
    ("configmaps", "/configMapRef/name"),
    ("configmaps", "/valueFrom/configMapKeyRef/name"),
    ("secrets", "/secret/secretName"),
    ("secrets", "/secret/name"),
    ("secrets", "/secretRef/name"),
    ("secrets", "/valueFrom/secretKeyRef/name"),
    ("secrets", "/csi/nodePublishSecretRef/name"),
    (CLAIMS, "/persistentVolumeClaim/claimName"),
    (CLAIMS, EPHEMERAL),
];
const EPHEMERAL: &str = "/ephemeral";
/// By their `k8s-app` label: the add-ons without which no Service works.
const ADD_ONS: [&str; 3] = ["kube-proxy", "kube-dns", SITE_DNS];

#[derive(Debug, Default, PartialEq, Eq)]
struct Needs {
    /// Each as its resource and its name in the pod's namespace.
    objects: BTreeSet<(&'static str, String)>,
    tokens: usize,
}

pub(super) fn examine(cache: &Cache) -> Vec<Finding> {
    let list = contents::listed(cache, Identity::Node, "pods");
    let count = list.as_ref().map_or(0, |list| list.members.len());
    let (mut findings, mut sound) = (Vec::new(), 0);
    let unanswerable = Unanswerable::find(cache);
    // One at a time: a parsed pod takes thirty times its bytes.
    for pod in list.iter().flat_map(contents::objects) {
        let pod = &pod;
        let problems = match text(pod, "/status/phase") {
            "Succeeded" | "Failed" => continue,
            "Running" => [problems(cache, pod), unanswerable.at_start_of(cache, pod)].concat(),
            _ => vec![(
                Grade::Warning,
                "has not started yet, so what it needs is not known".into(),
            )],
        };
        sound += usize::from(problems.is_empty());
        let name = format!(
            "{}/{}",
            text(pod, "/metadata/namespace"),
            text(pod, "/metadata/name")
        );
        let finding = |(grade, detail)| Finding::new("pods", grade, format!("{name} {detail}"));
        findings.extend(problems.into_iter().map(finding));
    }
    if sound > 0 {
        let detail = format!("{sound} of {count} can start from the cache");
        findings.insert(0, Finding::new("pods", Grade::Ok, detail));
    }
    findings
}

fn problems(cache: &Cache, pod: &Value) -> Vec<Judgement> {
    let (needs, uid) = (Needs::of(pod), text(pod, "/metadata/uid"));
    let mut lacking = uncached(cache, text(pod, "/metadata/namespace"), &needs);
    if cache.credentials.grants_for(uid) < needs.tokens {
        lacking.push("a service account token".into());
    }
    let mut problems = Vec::new();
    if !lacking.is_empty() {
        let detail = format!(
            "lacks {}; restart the kubelet while the uplink is up",
            lacking.join(", ")
        );
        problems.push((Grade::Missing, detail));
    }
    if ADD_ONS.contains(&text(pod, "/metadata/labels/k8s-app")) {
        let identities = cache.credentials.identities_of(uid);
        let has_endpoints = |who| contents::listed(cache, who, "endpointslices").is_some();
        if !identities.into_iter().any(has_endpoints) {
            let detail = "does not read through the hub, so Services will not work; run `holdfast-hub install` again, which restarts it";
            problems.push((Grade::Missing, detail.into()));
        }
    }
    problems
}

/// An object that is known not to exist is no loss: the pod runs without it now.
fn uncached(cache: &Cache, namespace: &str, needs: &Needs) -> Vec<String> {
    let lack = |(plural, name): &(&str, String)| match contents::get(cache, plural, namespace, name)
    {
        Known::Unknown => Some(format!("{plural}/{name}")),
        Known::Present(claim) if *plural == CLAIMS => {
            let volume = text(&claim, "/spec/volumeName");
            let known = contents::get(cache, "persistentvolumes", "", volume);
            matches!(known, Known::Unknown).then(|| format!("persistentvolumes/{volume}"))
        }
        Known::Present(_) | Known::Absent => None,
    };
    needs.objects.iter().filter_map(lack).collect()
}

impl Needs {
    fn of(pod: &Value) -> Self {
        let spec = &pod["spec"];
        let containers = || items(&spec["initContainers"]).chain(items(&spec["containers"]));
        let projected =
            || items(&spec["volumes"]).flat_map(|volume| items(&volume["projected"]["sources"]));
        let environment = containers()
            .flat_map(|container| items(&container["env"]).chain(items(&container["envFrom"])));
        let mut objects = BTreeSet::new();
        for source in items(&spec["volumes"])
            .chain(projected())
            .chain(environment)
        {
            for (plural, pointer) in REFERENCES
                .into_iter()
                .filter(|(_, at)| source.pointer(at).is_some())
            {
                let name = match pointer {
                    EPHEMERAL => {
                        format!("{}-{}", text(pod, "/metadata/name"), text(source, "/name"))
                    }
                    _ => text(source, pointer).to_owned(),
                };
                objects.insert((plural, name));
            }
        }
        // The kubelet asks once for tokens that differ only in their path.
        let tokens = projected()
            .filter_map(|source| source.get("serviceAccountToken"))
            .map(|token| {
                (
                    text(token, "/audience"),
                    token["expirationSeconds"].as_u64(),
                )
            });
        Self {
            objects,
            tokens: tokens.collect::<BTreeSet<_>>().len(),
        }
    }
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_of_reference_is_a_need() {
        let token = |audience: &str, path: &str| json!({"serviceAccountToken": {"audience": audience, "path": path}});
        let needs = Needs::of(&json!({"metadata": {"name": "p"}, "spec": {
            "initContainers": [{"image": "i", "imagePullPolicy": "Always", "envFrom": [
                {"configMapRef": {"name": "c1"}}, {"secretRef": {"name": "s1"}},
            ]}],
            "containers": [{"image": "j", "imagePullPolicy": "IfNotPresent", "env": [
                {"name": "plain", "value": "x"},
                {"valueFrom": {"configMapKeyRef": {"name": "c2"}}},
                {"valueFrom": {"secretKeyRef": {"name": "s2"}}},
            ]}],
            "volumes": [
                {"configMap": {"name": "c3"}}, {"secret": {"secretName": "s3"}},
                {"csi": {"nodePublishSecretRef": {"name": "s4"}}},
                {"persistentVolumeClaim": {"claimName": "data"}}, {"name": "scratch", "ephemeral": {}},
                {"projected": {"sources": [
                    {"configMap": {"name": "c4"}}, {"secret": {"name": "s5"}},
                    token("", "a"), token("", "b"), token("vault", "c"),
                ]}},
            ],
        }}));
        let named = |wanted| {
            let of_kind = needs.objects.iter().filter(|(plural, _)| *plural == wanted);
            of_kind
                .map(|(_, name)| &**name)
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(named("configmaps"), "c1 c2 c3 c4");
        assert_eq!(named("secrets"), "s1 s2 s3 s4 s5");
        assert_eq!(named(CLAIMS), "data p-scratch");
        assert_eq!(needs.tokens, 2);
    }
}
