//! A node's objects between hubs: one line of JSON for each, compressed together.

use std::io::{self, Read};

use bytes::Bytes;
use holdfast_core::pool::NodeName;
use holdfast_wire::object;
use holdfast_wire::table::Kind;
use serde::Deserialize;
use serde_json::Value;

pub(super) const MAX_PACKED: usize = 4 << 20;
const MAX_UNPACKED: u64 = 16 << 20;

#[derive(Deserialize)]
struct Claim {
    metadata: Name,
    #[serde(default)]
    spec: Place,
}

#[derive(Deserialize)]
struct Name {
    #[serde(default)]
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Place {
    node_name: String,
}

pub(super) fn pack(objects: impl Iterator<Item = Value>) -> io::Result<Vec<u8>> {
    let lines = String::from_iter(objects.map(|object| object.to_string() + "\n"));
    zstd::bulk::compress(lines.as_bytes(), 1)
}

/// Each object with its `namespace/name`, but for those that are not the peer's to speak for.
pub(in crate::site_api) fn unpack(
    kind: Kind,
    peer: &NodeName,
    packed: &[u8],
) -> io::Result<Vec<(String, Bytes)>> {
    let mut lines = Vec::new();
    (zstd::Decoder::with_buffer(packed)?.take(MAX_UNPACKED + 1)).read_to_end(&mut lines)?;
    if lines.len() as u64 > MAX_UNPACKED {
        return Err(io::Error::other("it is over 16 MiB"));
    }
    let lines = Bytes::from(lines);
    let admit = |line: &[u8]| {
        let Claim { metadata, spec } = serde_json::from_slice(line).ok()?;
        let is_its_own = match kind {
            Kind::Pod => spec.node_name == peer.as_str(),
            Kind::Node => metadata.name == peer.as_str(),
            Kind::Event => true,
            Kind::Service | Kind::EndpointSlice => false,
        };
        let key = object::key(&metadata.namespace, &metadata.name);
        (is_its_own && line.starts_with(b"{")).then(|| (key, lines.slice_ref(line)))
    };
    Ok(lines
        .split(|byte| *byte == b'\n')
        .filter_map(admit)
        .collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_peer_speaks_only_for_its_own_node_and_within_bounds() {
        let pod = |node: &str| json!({"metadata": {"namespace": "shop", "name": node}, "spec": {"nodeName": node}});
        let packed = pack([pod("edge-1"), json!(7), pod("edge-2")].into_iter()).unwrap();
        let peer = "edge-2".into();
        let expected = [("shop/edge-2".to_owned(), pod("edge-2").to_string().into())];
        assert_eq!(unpack(Kind::Pod, &peer, &packed).unwrap(), expected);
        assert_eq!(unpack(Kind::Service, &peer, &packed).unwrap(), []);

        let huge = zstd::bulk::compress(&vec![b' '; 17 << 20], 1).unwrap();
        assert!(unpack(Kind::Pod, &peer, &huge).is_err());
        assert!(unpack(Kind::Pod, &peer, b"no zstd").is_err());
    }
}
