//! What each stage changes in a spare, in either encoding, with every other field kept.
//!
//! In the cloud each container needs a variable that does not exist. The kubelet makes the pod's
//! sandbox, mounts its volumes and pulls its images, and gets no further.

use holdfast_core::standby::Stage;
use holdfast_proto::names::{SPARE_GATE_VARIABLE, SPARE_INFIX, SPARE_LABEL, STOPPED_SPARE_IMAGE};
use holdfast_wire::Error;
use holdfast_wire::accept::Encoding;
use holdfast_wire::protobuf::{fields, find, put, repeated, replaced, without};
use serde_json::{Value, json};

use crate::answer::Item;
use crate::standby::Stages;

/// A readiness gate that nobody opens.
const DRAINING: &str = "holdfast.dev/spare-is-needed";
const FETCHER: &str = "holdfast-image-";

const SPEC: u64 = 2;
const CONTAINERS: u64 = 2;
const INIT_CONTAINERS: u64 = 20;
const READINESS_GATES: u64 = 28;
const EPHEMERAL_CONTAINERS: u64 = 34;
const NAME: u64 = 1;
const IMAGE: u64 = 2;
const ENV: u64 = 7;
const PULL_POLICY: u64 = 14;

/// The bytes to serve, if the pod is a spare.
///
/// A waiting init container would keep the kubelet from pulling the other images, so each of those
/// is also shown as an ephemeral container, which waits for no other. A stopped spare has another
/// image, for which the kubelet ends its containers in good order.
pub(super) fn rewrite(stages: &Stages, pod: &Item) -> Option<Vec<u8>> {
    let object = Some(pod.object()).filter(|_| pod.key.contains(SPARE_INFIX))?;
    object.labels().ok()?.get(SPARE_LABEL)?;
    let stage = stages.get(&object.meta().ok()?.uid).copied();
    match pod.encoding {
        Encoding::Json => rewrite_json(&pod.bytes, stage),
        Encoding::Protobuf => rewrite_protobuf(&pod.bytes, stage).ok(),
    }
}

fn rewrite_json(pod: &[u8], stage: Option<Stage>) -> Option<Vec<u8>> {
    let mut pod: Value = serde_json::from_slice(pod).ok()?;
    let spec = pod.get_mut("spec")?.as_object_mut()?;
    let (mut fetchers, has_inits) = (Vec::new(), spec.contains_key("initContainers"));
    for kind in ["initContainers", "containers"] {
        let containers = spec.get_mut(kind).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            let container = container.as_object_mut()?;
            match stage {
                None if has_inits => {
                    let mut fetcher = container.clone();
                    fetcher.retain(|key, _| {
                        ["image", "env", "imagePullPolicy"].contains(&key.as_str())
                    });
                    fetcher.insert("name".into(), format!("{FETCHER}{}", fetchers.len()).into());
                    fetchers.push(Value::Object(fetcher));
                }
                None => {}
                Some(Stage::Running | Stage::Draining) => {
                    let env = container.get_mut("env").and_then(Value::as_array_mut);
                    env?.retain(|variable| variable["name"] != SPARE_GATE_VARIABLE);
                }
                Some(Stage::Stopped) => {
                    container.insert("image".into(), STOPPED_SPARE_IMAGE.into());
                    container.insert("imagePullPolicy".into(), "Never".into());
                }
            }
        }
    }
    let gate = matches!(stage, Some(Stage::Draining | Stage::Stopped));
    let gate = Vec::from_iter(gate.then(|| json!({"conditionType": DRAINING})));
    for (list, added) in [("ephemeralContainers", fetchers), ("readinessGates", gate)] {
        if !added.is_empty() {
            spec.entry(list)
                .or_insert(json!([]))
                .as_array_mut()?
                .extend(added);
        }
    }
    serde_json::to_vec(&pod).ok()
}

fn rewrite_protobuf(pod: &[u8], stage: Option<Stage>) -> Result<Vec<u8>, Error> {
    let (old, kinds) = (find(pod, &[SPEC])?, [INIT_CONTAINERS, CONTAINERS]);
    let mut spec = without(old, |field| kinds.contains(&field.number))?;
    let has_inits = fields(old).flatten().any(|it| it.number == INIT_CONTAINERS);
    let containers = kinds.map(|kind| repeated(old, kind).map(move |it| (kind, it)));
    for (index, (kind, container)) in containers.into_iter().flatten().enumerate() {
        let shown = match stage {
            None => container.to_vec(),
            Some(Stage::Running | Stage::Draining) => without(container, |field| {
                field.number == ENV
                    && find(field.value, &[NAME]) == Ok(SPARE_GATE_VARIABLE.as_bytes())
            })?,
            Some(Stage::Stopped) => {
                let container = replaced(container, IMAGE, STOPPED_SPARE_IMAGE.as_bytes())?;
                replaced(&container, PULL_POLICY, b"Never")?
            }
        };
        put(&mut spec, kind, &shown);
        if stage.is_none() && has_inits {
            let mut common = without(container, |it| {
                ![IMAGE, ENV, PULL_POLICY].contains(&it.number)
            })?;
            put(&mut common, NAME, format!("{FETCHER}{index}").as_bytes());
            put(&mut spec, EPHEMERAL_CONTAINERS, &replaced(&[], 1, &common)?);
        }
    }
    if matches!(stage, Some(Stage::Draining | Stage::Stopped)) {
        put(
            &mut spec,
            READINESS_GATES,
            &replaced(&[], 1, DRAINING.as_bytes())?,
        );
    }
    replaced(pod, SPEC, &spec)
}

#[cfg(test)]
mod tests {
    use holdfast_wire::convert::convert;
    use holdfast_wire::object::{Object, TypeMeta};

    use super::*;

    fn recoded(bytes: &[u8], encoding: Encoding, to: Encoding) -> Vec<u8> {
        let (kind, api_version) = ("Pod".into(), "v1".into());
        let object = Object { encoding, bytes };
        convert(&TypeMeta { kind, api_version }, object, to)
            .unwrap()
            .bytes
    }

    #[test]
    fn each_stage_shows_the_same_in_either_encoding() {
        let env = json!([{"name": "OWN", "value": "1"}, {"name": SPARE_GATE_VARIABLE}]);
        let container = |name| json!([{"name": name, "image": name, "env": env}]);
        let spare = json!({
            "metadata": {"uid": "u", "labels": {SPARE_LABEL: "site"}},
            "spec": {"initContainers": container("prepare"), "containers": container("till")},
        });
        let cases = [
            (None, "till", 2, json!("till"), Value::Null),
            (Some(Stage::Running), "till", 1, Value::Null, Value::Null),
            (
                Some(Stage::Draining),
                "till",
                1,
                Value::Null,
                json!(DRAINING),
            ),
            (
                Some(Stage::Stopped),
                STOPPED_SPARE_IMAGE,
                2,
                Value::Null,
                json!(DRAINING),
            ),
        ];
        for (stage, image, variables, fetched, gate) in cases {
            for encoding in [Encoding::Json, Encoding::Protobuf] {
                let item = Item {
                    key: "shop/till-spare-1".into(),
                    version: 1,
                    encoding,
                    bytes: recoded(spare.to_string().as_bytes(), Encoding::Json, encoding).into(),
                };
                let stages = Stages::from_iter(stage.map(|it| ("u".to_owned(), it)));
                let shown = recoded(&rewrite(&stages, &item).unwrap(), encoding, Encoding::Json);
                let spec = &serde_json::from_slice::<Value>(&shown).unwrap()["spec"];
                assert_eq!(spec["containers"][0]["image"], image);
                for kind in ["initContainers", "containers"] {
                    assert_eq!(spec[kind][0]["env"].as_array().unwrap().len(), variables);
                }
                let fetcher = &spec["ephemeralContainers"][1];
                assert_eq!(fetcher["image"], fetched);
                assert!(fetcher.is_null() || fetcher["env"] == env);
                assert_eq!(spec["readinessGates"][0]["conditionType"], gate);
            }
        }
    }
}
