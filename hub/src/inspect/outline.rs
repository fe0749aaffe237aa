//! Cached objects as JSON that is safe to print.
//!
//! The hub carries no Kubernetes schema, so of a protobuf object it names only the fields below.

use serde_json::{Map, Value, json};

/// Field numbers, with their names in JSON.
type Message = &'static [(u64, &'static str, Shape)];

#[derive(Clone, Copy)]
enum Shape {
    Text,
    Texts,
    Number,
    Flag,
    TextMap,
    /// A map of which only the keys are read.
    KeysOnly,
    One(Message),
    Many(Message),
    /// A message whose fields JSON shows as its parent's.
    Inline(Message),
}

use Shape::{Flag, Inline, KeysOnly, Many, Number, One, Text, TextMap, Texts};
use holdfast_wire::accept::Encoding;
use holdfast_wire::object::{Object, TypeMeta};
use holdfast_wire::protobuf::{fields, find, integer, text};

#[rustfmt::skip]
mod schema {
    use super::*;

    pub(super) const METADATA: Message = &[(1, "metadata", One(&[
        (1, "name", Text), (3, "namespace", Text), (5, "uid", Text), (6, "resourceVersion", Text),
        (11, "labels", TextMap), (12, "annotations", TextMap),
    ]))];
    const NAMED: Message = &[(1, "name", Text)];
    const REFERENCE: Message = &[(1, "", Inline(NAMED))];
    const CONDITION: Message = &[(1, "type", Text), (2, "status", Text), (5, "reason", Text), (6, "message", Text)];
    const CONTAINER: Message = &[
        (1, "name", Text), (2, "image", Text), (14, "imagePullPolicy", Text),
        (7, "env", Many(&[(1, "name", Text), (3, "valueFrom", One(&[
            (3, "configMapKeyRef", One(REFERENCE)), (4, "secretKeyRef", One(REFERENCE)),
        ]))])),
        (19, "envFrom", Many(&[(2, "configMapRef", One(REFERENCE)), (3, "secretRef", One(REFERENCE))])),
    ];
    const VOLUME: Message = &[(1, "name", Text), (2, "", Inline(&[
        (1, "hostPath", One(&[(1, "path", Text)])),
        (6, "secret", One(&[(1, "secretName", Text)])),
        (10, "persistentVolumeClaim", One(&[(1, "claimName", Text)])),
        (19, "configMap", One(REFERENCE)),
        (26, "projected", One(&[(1, "sources", Many(&[
            (1, "secret", One(REFERENCE)), (3, "configMap", One(REFERENCE)),
            (4, "serviceAccountToken", One(&[(1, "audience", Text), (2, "expirationSeconds", Number)])),
        ]))])),
        (28, "csi", One(&[(1, "driver", Text), (5, "nodePublishSecretRef", One(NAMED))])),
        (29, "ephemeral", One(&[])),
    ]))];

    pub(super) fn of(kind: &str) -> Message {
        match kind {
            "Pod" => &[
                (2, "spec", One(&[
                    (1, "volumes", Many(VOLUME)), (2, "containers", Many(CONTAINER)), (3, "restartPolicy", Text),
                    (8, "serviceAccountName", Text), (10, "nodeName", Text), (11, "hostNetwork", Flag),
                    (20, "initContainers", Many(CONTAINER)),
                ])),
                (3, "status", One(&[(1, "phase", Text), (2, "conditions", Many(CONDITION)), (6, "podIP", Text)])),
            ],
            "Node" => &[
                (2, "spec", One(&[
                    (1, "podCIDR", Text), (5, "taints", Many(&[(1, "key", Text), (2, "value", Text), (3, "effect", Text)])),
                ])),
                (3, "status", One(&[
                    (4, "conditions", Many(CONDITION)), (5, "addresses", Many(&[(1, "type", Text), (2, "address", Text)])),
                ])),
            ],
            "Service" => &[(2, "spec", One(&[
                (1, "ports", Many(&[(1, "name", Text), (2, "protocol", Text), (3, "port", Number)])),
                (2, "selector", TextMap), (3, "clusterIP", Text), (4, "type", Text),
            ]))],
            "EndpointSlice" => &[(4, "addressType", Text), (2, "endpoints", Many(&[
                (1, "addresses", Texts), (2, "conditions", One(&[(1, "ready", Flag)])), (6, "nodeName", Text),
            ]))],
            "ConfigMap" => &[(2, "data", TextMap)],
            "Secret" => &[(2, "data", KeysOnly), (3, "type", Text)],
            "PersistentVolumeClaim" => &[(2, "spec", One(&[(3, "volumeName", Text)]))],
            _ => &[],
        }
    }
}

/// `plural` decides what is withheld, since a Secret may be cached as bare metadata.
pub(super) fn outline(plural: &str, type_meta: &TypeMeta, object: Object<'_>) -> Option<Value> {
    let mut whole = match object.encoding {
        Encoding::Json => serde_json::from_slice(object.bytes).ok()?,
        Encoding::Protobuf => {
            let is_built_in = ["v1", "discovery.k8s.io/v1"].contains(&&*type_meta.api_version);
            let kind = if is_built_in { &*type_meta.kind } else { "" };
            let mut whole = decode(object.bytes, schema::METADATA)?;
            whole.extend(decode(object.bytes, schema::of(kind))?);
            whole
        }
    };
    whole.insert("apiVersion".into(), type_meta.api_version.clone().into());
    whole.insert("kind".into(), type_meta.kind.clone().into());
    let whole = Value::Object(whole);
    Some(if plural == "secrets" {
        withhold(&whole)
    } else {
        whole
    })
}

/// The elements of what should be an array.
pub(super) fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// Keeps what is known to be harmless. An annotation, such as kubectl's, may repeat the data.
fn withhold(secret: &Value) -> Value {
    let keys = secret["data"].as_object().into_iter().flat_map(Map::keys);
    let metadata = ["name", "namespace", "uid", "resourceVersion", "labels"]
        .into_iter()
        .filter_map(|key| Some((key.to_owned(), secret["metadata"].get(key)?.clone())));
    json!({
        "apiVersion": secret["apiVersion"],
        "kind": secret["kind"],
        "type": secret["type"],
        "metadata": metadata.collect::<Map<_, _>>(),
        "data": keys.map(|key| (key.clone(), "(withheld)".into())).collect::<Map<_, _>>(),
    })
}

fn decode(bytes: &[u8], message: Message) -> Option<Map<String, Value>> {
    let mut decoded = Map::new();
    for field in fields(bytes) {
        let field = field.ok()?;
        let Some(&(_, name, shape)) = message.iter().find(|known| known.0 == field.number) else {
            continue;
        };
        let as_text = || Value::from(String::from_utf8_lossy(field.value));
        let as_number = || integer(field.raw, &[field.number]).ok();
        let value = match shape {
            Inline(inner) => {
                decoded.extend(decode(field.value, inner)?);
                continue;
            }
            Text if field.value.is_empty() => continue,
            Text | Texts => as_text(),
            Number => as_number()?.into(),
            Flag => (as_number()? != 0).into(),
            One(inner) | Many(inner) => decode(field.value, inner)?.into(),
            TextMap => String::from_utf8_lossy(find(field.value, &[2]).ok()?).into(),
            KeysOnly => Value::Null,
        };
        let slot = decoded.entry(name);
        match shape {
            Texts | Many(_) => slot.or_insert(json!([])).as_array_mut()?.push(value),
            TextMap | KeysOnly => slot.or_insert(json!({}))[text(field.value, &[1]).ok()?] = value,
            _ => *slot.or_insert(Value::Null) = value,
        }
    }
    Some(decoded)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(plural: &str, kind: &str, encoding: Encoding, bytes: &[u8]) -> Option<Value> {
        let type_meta = TypeMeta {
            kind: kind.into(),
            api_version: "v1".into(),
        };
        outline(plural, &type_meta, Object { encoding, bytes })
    }

    #[test]
    fn a_secrets_data_is_withheld_wherever_it_is_repeated() {
        let secret = json!({
            "metadata": {"name": "db", "annotations": {"last-applied": "hunter2"}},
            "data": {"password": "hunter2"},
            "stringData": {"password": "hunter2"},
        });
        for kind in ["Secret", "PartialObjectMetadata"] {
            let shown = shown(
                "secrets",
                kind,
                Encoding::Json,
                secret.to_string().as_bytes(),
            )
            .unwrap();
            assert_eq!(shown["data"], json!({"password": "(withheld)"}));
            assert_eq!(shown["metadata"], json!({"name": "db"}));
            assert!(!shown.to_string().contains("hunter2"));
        }
    }

    proptest! {
        #[test]
        fn any_bytes_give_an_object_or_nothing(
            bytes in proptest::collection::vec(0..40u8, 0..64),
            kind in prop::sample::select(&["Pod", "Node", "Service", "Secret", "ConfigMap"][..]),
        ) {
            for encoding in [Encoding::Json, Encoding::Protobuf] {
                prop_assert!(shown("things", kind, encoding, &bytes).is_none_or(|value| value["kind"] == kind));
            }
        }
    }
}
