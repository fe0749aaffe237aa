//! Sound inputs for each target, like those of a real node.

use holdfast_wire::accept::Encoding;
use holdfast_wire::convert::convert;
use holdfast_wire::list::{self, ListHead, ListMeta};
use holdfast_wire::object::{Object, TypeMeta};
use holdfast_wire::watch::{self, Change, Event};

/// One on each line.
const OBJECTS: &str = include_str!("objects.jsonl");

pub fn requests() -> Vec<Vec<u8>> {
    Vec::from([
        "/api/v1/pods?fieldSelector=spec.nodeName%3Dedge-1&limit=500&resourceVersion=0",
        "/api/v1/namespaces/shop/secrets?allowWatchBookmarks=true&fieldSelector=metadata.name%3Dtill&resourceVersion=812&timeoutSeconds=431&watch=true",
        "/api/v1/services?labelSelector=%21service.kubernetes.io%2Fheadless%2Ctier+in+%28a%2Cb%29",
        "/apis/discovery.k8s.io/v1/endpointslices?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true",
    ].map(Vec::from))
}

pub fn selectors() -> Vec<Vec<u8>> {
    Vec::from(
        [
            "app=till,tier!=cache",
            "!service.kubernetes.io/headless,zone in (a, b),stage notin (test),ready",
            "spec.nodeName==edge-1,status.phase!=Failed",
            r"metadata.name=a\,b\=c\\d",
        ]
        .map(Vec::from),
    )
}

pub fn bodies() -> Vec<Vec<u8>> {
    of_each_object(|type_meta, object| object.enveloped(&type_meta))
}

pub fn lists() -> Vec<Vec<u8>> {
    of_each_object(|mut type_meta, object| {
        type_meta.kind += "List";
        let meta = ListMeta {
            resource_version: "900".into(),
            continue_token: "eyJ2IjoxfQ".into(),
            remaining_item_count: Some(7),
        };
        let items = [list::item(object, 0), list::item(object, 1)].concat();
        let (opening, closing) = ListHead { type_meta, meta }.frame(object.encoding, items.len());
        [&opening, &items, closing].concat()
    })
}

pub fn watches() -> Vec<Vec<u8>> {
    of_each_object(|type_meta, object| {
        let end = watch::initial_events_end(object.encoding, type_meta.clone(), 900);
        let added = Event {
            change: Change::Added,
            type_meta,
            object,
        };
        [added.frame(), end, watch::gone(object.encoding, "too old")].concat()
    })
}

/// In each encoding, after the byte that tells a target the encoding and a chunk size.
fn of_each_object(write: impl Fn(TypeMeta, Object<'_>) -> Vec<u8>) -> Vec<Vec<u8>> {
    let mut inputs = Vec::new();
    for (line, size) in OBJECTS.lines().zip([0, 2, 6, 30, 127].into_iter().cycle()) {
        let (type_meta, json) = Object::open(Encoding::Json, line.as_bytes()).unwrap();
        for (encoding, bit) in [(Encoding::Json, 0), (Encoding::Protobuf, 1)] {
            let bytes = &convert(&type_meta, json, encoding).unwrap().bytes;
            inputs.push(
                [
                    vec![size << 1 | bit],
                    write(type_meta.clone(), Object { encoding, bytes }),
                ]
                .concat(),
            );
        }
    }
    inputs
}
