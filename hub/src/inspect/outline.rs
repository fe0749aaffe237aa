//! Cached objects as JSON that is safe to print.

use holdfast_wire::accept::Encoding;
use holdfast_wire::convert::{Converted, convert};
use holdfast_wire::object::{Object, TypeMeta};
use serde_json::{Map, Value, json};

/// `plural` decides what is withheld, since a Secret may be cached as bare metadata.
pub(super) fn outline(plural: &str, type_meta: &TypeMeta, object: Object<'_>) -> Option<Value> {
    let json = convert(type_meta, object, Encoding::Json)
        .ok()
        .or_else(|| metadata(object))?;
    let mut whole: Map<String, Value> = serde_json::from_slice(&json.bytes).ok()?;
    whole.insert("apiVersion".into(), type_meta.api_version.clone().into());
    whole.insert("kind".into(), type_meta.kind.clone().into());
    let whole = Value::Object(whole);
    Some(if plural == "secrets" {
        withhold(&whole)
    } else {
        whole
    })
}

/// Whether [`outline`] can name every field of the object.
pub(super) fn is_whole(type_meta: &TypeMeta, object: Object<'_>) -> bool {
    convert(type_meta, object, Encoding::Json).is_ok_and(|json| json.lost.is_empty())
}

/// Every kind keeps its metadata in the same field.
fn metadata(object: Object<'_>) -> Option<Converted> {
    let type_meta = TypeMeta {
        kind: "PartialObjectMetadata".into(),
        api_version: "meta.k8s.io/v1".into(),
    };
    convert(&type_meta, object, Encoding::Json).ok()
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

    #[test]
    fn protobuf_is_shown_as_far_as_its_kind_is_known() {
        let secret = TypeMeta {
            kind: "Secret".into(),
            api_version: "v1".into(),
        };
        let bytes =
            br#"{"metadata": {"name": "db"}, "data": {"pin": "MTIzNA=="}, "type": "Opaque"}"#;
        let json = Object {
            encoding: Encoding::Json,
            bytes,
        };
        let bytes = &convert(&secret, json, Encoding::Protobuf).unwrap().bytes;
        let protobuf = Object {
            encoding: Encoding::Protobuf,
            bytes,
        };
        let known = outline("secrets", &secret, protobuf).unwrap();
        assert_eq!(known["data"], json!({"pin": "(withheld)"}));
        assert_eq!(Some(known), outline("secrets", &secret, json));
        assert!(is_whole(&secret, protobuf));

        let future = TypeMeta {
            kind: "Future".into(),
            ..secret
        };
        let expected = json!({"apiVersion": "v1", "kind": "Future", "metadata": {"name": "db"}});
        assert_eq!(outline("futures", &future, protobuf), Some(expected));
        assert!(!is_whole(&future, protobuf) && is_whole(&future, json));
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
