//! What stands in the way of the policy, as notes on the nodes that it concerns.

use std::collections::BTreeSet;

use holdfast_core::Moment;
use holdfast_core::policy::Deafness;

use crate::events::Note;
use crate::model::Model;

const BRAKED: &str = "The node has passed its time limit, but most sites went dark with it, so the fault may be the cloud's. Its pods are kept. To evict them, taint it out of service.";
const UNHEARD: &str = "Peers in its pool cannot reach its hub, so they can neither renew its lease nor show it dead. See that each member runs a hub, that its kubelet uses it, and that it lets the peer port in; the NodePool's status.mesh has details.";

/// All that holds now.
pub fn standing(model: &Model, now: Moment) -> BTreeSet<Note> {
    let mut notes = BTreeSet::new();
    let mut warn = |name: &str, reason, message: String| {
        notes.extend(model.nodes.get(name).map(|node| Note {
            node: name.to_owned(),
            uid: node.view.uid.clone(),
            warning: true,
            reason,
            message,
        }));
    };
    for (name, node) in &model.nodes {
        if let [own, others @ ..] = &node.pools[..]
            && !others.is_empty()
        {
            let others = others.join(", ");
            let message = format!(
                "The node belongs to pool {own}, but is also selected by {others}; narrow the selectors."
            );
            warn(name, "PoolConflict", message);
        }
        if let Some(message) = &node.view.autonomy_warning {
            warn(name, "InvalidAutonomy", message.clone());
        }
        if model.judge.is_braked(now, name) {
            warn(name, "EvictionBraked", BRAKED.to_owned());
        }
    }
    for pool in model.pools.keys() {
        let shown = model
            .judge
            .deaf_pairs(pool)
            .filter(|(.., why)| *why == Deafness::Shown);
        for node in BTreeSet::from_iter(shown.map(|(_, node, _)| node)) {
            warn(node, "UnheardByPeers", UNHEARD.to_owned());
        }
    }
    for (key, refusal) in &model.refused_pods {
        if let Some(pod) = model.pods.get(key) {
            let message = format!("Holdfast cannot change pod {key}: {refusal}");
            warn(&pod.node, "WriteRefused", message);
        }
    }
    for (node, refusal) in &model.refused_nodes {
        let message = format!("Holdfast cannot change the node: {refusal}");
        warn(node, "WriteRefused", message);
    }
    notes
}
