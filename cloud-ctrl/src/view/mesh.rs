//! Who cannot hear whom, as a NodePool's status stores it.

use std::collections::BTreeMap;

use holdfast_core::policy::{DeafPair, Deafness};
use holdfast_proto::node_pool::{Mesh, MeshState, NodePoolStatus, UnheardNode};

const VERSION: u32 = 1;
const HEARS: u8 = b'.';
const SIGNS: [(Deafness, u8); 2] = [(Deafness::NotYet, b'?'), (Deafness::Shown, b'x')];
/// The message names this many nodes.
const NAMED: usize = 3;

/// `None` if the status is of a later format, of which nothing can be believed.
pub fn decode(status: &NodePoolStatus) -> Option<Vec<DeafPair<'_>>> {
    let mut pairs = Vec::new();
    let Some(mesh) = &status.mesh else {
        return Some(pairs);
    };
    for UnheardNode { node, by } in &mesh.unheard {
        for (witness, sign) in status.nodes.iter().zip(by.bytes()) {
            let why = SIGNS.iter().find(|(_, it)| *it == sign);
            pairs.extend(why.map(|(why, _)| (witness.name.as_str(), node.as_str(), *why)));
        }
    }
    (mesh.version == VERSION).then_some(pairs)
}

/// `members` are sorted, each with whether it is given up. Those do not count for the state.
pub fn encode<'a>(members: &[(&str, bool)], pairs: impl Iterator<Item = DeafPair<'a>>) -> Mesh {
    let index_of = |name: &str| members.binary_search_by(|(it, _)| (*it).cmp(name)).ok();
    let (mut rows, mut broken) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    let mut state = MeshState::Whole;
    for (witness, node, why) in pairs {
        let sign = SIGNS.iter().find(|(it, _)| *it == why);
        let Some(((by, of), (_, sign))) = index_of(witness).zip(index_of(node)).zip(sign) else {
            continue;
        };
        rows.entry(node)
            .or_insert_with(|| vec![HEARS; members.len()])[by] = *sign;
        match why {
            _ if members[by].1 || members[of].1 => {}
            Deafness::NotYet => state = state.max(MeshState::Forming),
            Deafness::Shown => {
                state = MeshState::Broken;
                broken.entry(node).or_default().push(witness);
            }
        }
    }
    let mut broken = Vec::from_iter(broken);
    broken.sort_by_key(|(_, witnesses)| std::cmp::Reverse(witnesses.len()));
    let sentences = broken.iter().take(NAMED).map(|(node, witnesses)| {
        let others = match witnesses.len().saturating_sub(NAMED) {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let named = witnesses[..witnesses.len().min(NAMED)].join(", ");
        format!("{node} is not heard by {named}{others}.")
    });
    let unheard = rows.into_iter().map(|(node, signs)| UnheardNode {
        node: node.to_owned(),
        by: signs.into_iter().map(char::from).collect(),
    });
    Mesh {
        version: VERSION,
        state,
        message: sentences.collect::<Vec<_>>().join(" "),
        unheard: unheard.collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn version_one_stays_readable_and_the_lost_do_not_count() {
        let mesh = json!({"version": 1, "state": "Broken", "message": "b is not heard by a.", "unheard": [
            {"node": "b", "by": "x.?"},
        ]});
        let nodes = ["a", "b", "c"].map(|name| json!({"name": name}));
        let mut status: NodePoolStatus =
            serde_json::from_value(json!({"nodes": nodes, "mesh": mesh})).unwrap();
        let pairs = [("a", "b", Deafness::Shown), ("c", "b", Deafness::NotYet)];
        assert_eq!(decode(&status).unwrap(), pairs);
        let with = |lost: &str| {
            let members = ["a", "b", "c"].map(|name| (name, name == lost));
            encode(&members, pairs.into_iter())
        };
        assert_eq!(json!(with("")), mesh);
        assert_eq!(with("a").state, MeshState::Forming);
        assert_eq!(with("b").state, MeshState::Whole);
        status.mesh.as_mut().unwrap().version = 2;
        assert_eq!(decode(&status), None);
    }
}
