//! The requests that pods made as they started, and that would fail without the API server.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::cache::{Cache, Exchange, Identity, Outcome, Right, Start};
use crate::inspect::finding::{Grade, Judgement};

const START: SignedDuration = SignedDuration::from_mins(2);
const MOST_NAMED: usize = 5;

pub(super) struct Unanswerable(Vec<(Identity, Exchange, Timestamp)>);

impl Unanswerable {
    pub(super) fn find(cache: &Cache) -> Self {
        let minted = cache.credentials.minted_identities();
        let mut all = cache.documents.exchanges();
        all.retain(|(identity, exchange, _)| match &exchange.outcome {
            Outcome::Unanswerable { pod_uid } => pod_uid.is_some() || minted.contains(identity),
            _ => false,
        });
        Self(all)
    }

    pub(super) fn at_start_of(&self, cache: &Cache, pod: &Value) -> Vec<Judgement> {
        let Some(start) = Start::of(pod, &cache.credentials) else {
            return Vec::new();
        };
        let requests = self.0.iter().filter_map(|(identity, exchange, last)| {
            let right = &exchange.question.right;
            // Every kubeadm node has it, and it starts without its Event.
            if right.resource.plural == "events"
                && pod["metadata"]["labels"]["k8s-app"] == "kube-proxy"
            {
                return None;
            }
            let by = match &exchange.outcome {
                Outcome::Unanswerable { pod_uid: Some(uid) } if pod["metadata"]["uid"] == **uid => {
                    String::new()
                }
                // A network plugin asks on each pod's behalf, with a token that is bound to none.
                Outcome::Unanswerable { pod_uid: None } if pod["spec"]["hostNetwork"] != true => {
                    format!(" (as {})", cache.credentials.name_of(*identity))
                }
                _ => return None,
            };
            start
                .saw(exchange.first, *last, START)
                .then(|| (grade(right), describe(right) + &by))
        });
        let mut requests = Vec::from_iter(requests);
        requests.sort_by(|one, other| other.cmp(one));
        let Some((grade, _)) = requests.first() else {
            return Vec::new();
        };
        let named = Vec::from_iter(requests.iter().take(MOST_NAMED).map(|(_, it)| it.as_str()));
        let detail = format!(
            "made requests as it started that would fail offline: {}; see \"Add-ons\" in outages.md",
            named.join(", ")
        );
        vec![(*grade, detail)]
    }
}

/// Few programs stop for a lost Event or a health check.
fn grade(right: &Right) -> Grade {
    match (right.resource.plural.as_str(), right.verb.as_str()) {
        ("events", _) | ("", "get") => Grade::Warning,
        _ => Grade::Missing,
    }
}

fn describe(right: &Right) -> String {
    let parts = [&right.resource.plural, &right.subresource, &right.name];
    let parts = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()).cloned());
    format!("{} {}", right.verb, parts.join("/").escape_debug())
}
