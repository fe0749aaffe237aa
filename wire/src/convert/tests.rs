//! What no real API server sends. `testbed/tests/proxy/conversion.rs` compares with one.

use serde_json::{Value, json};

use super::{Converted, convert, schema, supports};
use crate::accept::Encoding::{self, Json, Protobuf};
use crate::error::Error;
use crate::object::{Object, TypeMeta};
use crate::protobuf::{put, put_entry, put_integer};

fn type_meta(api_version: &str, kind: &str) -> TypeMeta {
    TypeMeta {
        kind: kind.into(),
        api_version: api_version.into(),
    }
}

fn pod_from(encoding: Encoding, bytes: &[u8]) -> Result<Converted, Error> {
    let to = if encoding == Json { Protobuf } else { Json };
    convert(&type_meta("v1", "Pod"), Object { encoding, bytes }, to)
}

fn pod(json: &Value) -> Result<Converted, Error> {
    pod_from(Json, json.to_string().as_bytes())
}

fn shown(message: &[u8]) -> Value {
    serde_json::from_slice(&pod_from(Protobuf, message).unwrap().bytes).unwrap()
}

/// `content` within the messages of these numbers, outermost first.
fn within(path: &[u64], content: &[u8]) -> Vec<u8> {
    path.iter().rfold(content.to_vec(), |content, number| {
        let mut message = Vec::new();
        put(&mut message, *number, &content);
        message
    })
}

#[test]
fn the_table_has_each_kind_that_it_lists_and_no_other() {
    assert!(supports(&type_meta("v1", "Pod")));
    for kind in schema::kinds() {
        assert!(
            schema::of(&type_meta(kind.api_version, kind.name)).is_ok(),
            "{}",
            kind.name
        );
    }
    for other in [
        type_meta("example.com/v1", "Pod"),
        type_meta("v1", "PodList"),
        TypeMeta::default(),
    ] {
        let object = Object {
            encoding: Json,
            bytes: b"{}",
        };
        assert!(!supports(&other));
        assert_eq!(convert(&other, object, Protobuf), Err(Error::UnknownKind));
    }
}

#[test]
fn a_newer_servers_json_members_are_named_once_and_the_rest_is_kept() {
    let known =
        json!({"spec": {"containers": [{"name": "a"}, {"name": "b"}], "volumes": [{"name": "v"}]}});
    let newer = json!({"kind": "Pod", "apiVersion": "v1", "unset": null, "spec": {
        "containers": [{"name": "a", "future": 1}, {"name": "b", "future": 2}],
        "volumes": [{"name": "v", "tape": {}}],
        "kind": "x",
    }});
    let converted = pod(&newer).unwrap();
    assert_eq!(
        converted.lost,
        ["spec.volumes.tape", "spec.containers.future", "spec.kind"]
    );
    assert_eq!(converted.bytes, pod(&known).unwrap().bytes);
}

#[test]
fn a_newer_servers_protobuf_fields_are_named_and_the_rest_is_kept() {
    let known = within(&[2, 10], b"edge-1");
    let mut newer = [known.clone(), within(&[2, 99], b"x")].concat();
    put_integer(&mut newer, 50, 0);
    assert_eq!(
        pod_from(Protobuf, &newer).unwrap().lost,
        ["#50", "spec.#99"]
    );
    assert_eq!(shown(&newer), shown(&known));
    assert_eq!(shown(&newer)["spec"]["nodeName"], "edge-1");
    let inline = pod_from(Protobuf, &within(&[2, 1, 2, 77], b"")).unwrap();
    assert_eq!(inline.lost, ["spec.volumes.#77"]);
}

#[test]
fn the_names_of_lost_fields_fit_in_a_header() {
    let names = (0..100).map(|index| (format!("{index}\"\\\r\né{}", "x".repeat(500)), json!(1)));
    let lost = pod(&Value::Object(names.collect())).unwrap().lost;
    assert_eq!(lost.len(), 16);
    assert_eq!(lost[0], format!("0?????{}", "x".repeat(122)));
}

#[test]
fn json_of_the_wrong_shape_is_refused() {
    for json in [
        json!([]),
        json!(null),
        json!({"spec": []}),
        json!({"spec": {"containers": {}}}),
        json!({"spec": {"nodeName": 1}}),
        json!({"spec": {"priority": 1_u64 << 31}}),
        json!({"spec": {"overhead": {"cpu": true}}}),
        json!({"metadata": {"creationTimestamp": "soon"}}),
    ] {
        assert_eq!(pod(&json), Err(Error::Malformed), "{json}");
    }
}

#[test]
fn protobuf_of_the_wrong_shape_is_refused() {
    let mut number = Vec::new();
    put_integer(&mut number, 1, i64::MAX as u64);
    for (fault, message) in [
        ("cut short", within(&[1, 1], b"name")[..5].to_vec()),
        ("a number for a name", within(&[1], &number)),
        ("a string for a flag", within(&[2, 11], b"\x01")),
        ("a time past the calendar", within(&[1, 8], &number)),
        (
            "JSON that breaks out",
            within(&[1, 17, 7, 1], br#"{}}],"name":"other""#),
        ),
    ] {
        assert_eq!(
            pod_from(Protobuf, &message),
            Err(Error::Malformed),
            "{fault}"
        );
    }
}

#[test]
fn the_last_of_a_repeated_value_counts() {
    let mut meta = [within(&[1], b"old"), within(&[1], b"new\xff")].concat();
    put_entry(&mut meta, 11, "key", "old");
    put_entry(&mut meta, 11, "key", "new");
    let expected = json!({"name": "new\u{fffd}", "labels": {"key": "new"}});
    assert_eq!(shown(&within(&[1], &meta))["metadata"], expected);
}

#[test]
fn empty_bytes_are_left_out_of_json_like_none() {
    let request = type_meta("certificates.k8s.io/v1", "CertificateSigningRequest");
    let json = |bytes| {
        convert(
            &request,
            Object {
                encoding: Protobuf,
                bytes,
            },
            Json,
        )
        .unwrap()
    };
    assert_eq!(json(&within(&[3, 2], b"")), json(b""));
}

#[test]
fn times_come_back_in_utc_to_the_second() {
    for (given, expected) in [
        ("2026-01-02T03:04:05.9+01:00", "2026-01-02T02:04:05Z"),
        ("1969-12-31T23:59:59.5Z", "1969-12-31T23:59:59Z"),
        ("9999-12-31T23:59:59Z", "9999-12-31T23:59:59Z"),
    ] {
        let message = pod(&json!({"status": {"startTime": given}})).unwrap().bytes;
        assert_eq!(shown(&message)["status"]["startTime"], expected);
    }
}

#[test]
fn deep_json_does_not_deepen_the_stack() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let json =
        format!(r#"{{"future":{deep},"metadata":{{"managedFields":[{{"fieldsV1":{deep}}}]}}}}"#);
    let converted = pod_from(Json, json.as_bytes()).unwrap();
    assert_eq!(converted.lost, ["future"]);
    let back = pod_from(Protobuf, &converted.bytes).unwrap().bytes;
    assert!(String::from_utf8(back).unwrap().contains(&deep));
}

#[test]
fn output_has_a_limit() {
    let escapes = within(&[1, 1], &vec![0; schema::MAX_OUTPUT_SIZE / 6 + 1]);
    assert_eq!(pod_from(Protobuf, &escapes), Err(Error::OverLimit));
    let long = format!(
        r#"{{"metadata":{{"name":"{}"}}}}"#,
        "x".repeat(schema::MAX_OUTPUT_SIZE)
    );
    assert_eq!(pod_from(Json, long.as_bytes()), Err(Error::OverLimit));
}
