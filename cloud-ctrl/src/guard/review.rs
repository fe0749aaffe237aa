//! Answers the API server's admission reviews.

use std::time::Duration;

use holdfast_core::policy::Recorded;
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::json;

use super::Guard;
use crate::listener::{Response, respond};
use crate::reconcile::wording::explain;
use crate::view::node::{NodeView, OUT_OF_SERVICE_TAINT};
use crate::view::pod::PodView;

/// Above the largest object that the API server stores.
const MAX_BODY: usize = 4 << 20;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
struct Review {
    request: Subject,
}

#[derive(Deserialize)]
struct Subject {
    uid: String,
    namespace: String,
    name: String,
}

/// The webhook's registration picks the requests; each one that comes is an eviction of some kind.
pub async fn answer(guard: &Guard, request: http::Request<Incoming>) -> Response {
    let body = Limited::new(request.into_body(), MAX_BODY).collect().await;
    let review = body
        .ok()
        .and_then(|body| serde_json::from_slice::<Review>(&body.to_bytes()).ok());
    let subject = review.map(|review| review.request);
    let Some(pod) = subject.filter(|pod| is_name(&pod.namespace) && is_name(&pod.name)) else {
        return respond(
            StatusCode::BAD_REQUEST,
            "text/plain",
            "expected an AdmissionReview for a pod\n",
        );
    };
    let looked_up = tokio::time::timeout(LOOKUP_TIMEOUT, objection(&guard.client, &pod)).await;
    let response = match looked_up.ok().flatten() {
        Some(message) => {
            guard.refused.inc();
            let status = json!({"code": 403, "reason": "Forbidden", "message": message});
            json!({"uid": pod.uid, "allowed": false, "status": status})
        }
        None => json!({"uid": pod.uid, "allowed": true}),
    };
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    respond(StatusCode::OK, "application/json", review.to_string())
}

/// The names go into a request that is made with the controller's rights.
fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.')
}

/// Why the pod must stay; `None` also when that cannot be found out.
///
/// It reads both objects afresh: the stock controller soon gives up on a deletion, so a cache that
/// is a moment behind could keep a lost node's pods.
async fn objection(client: &Client, subject: &Subject) -> Option<String> {
    let Subject {
        namespace, name, ..
    } = subject;
    let pod = PodView::from(
        Api::<Pod>::namespaced(client.clone(), namespace)
            .get(name)
            .await
            .ok()?,
    );
    if !pod.state.active || pod.node.is_empty() {
        return None;
    }
    let node = NodeView::from(Api::<Node>::all(client.clone()).get(&pod.node).await.ok()?);
    let state = node.state.record?.state;
    (matches!(state, Recorded::Held(_)) && !node.out_of_service).then(|| {
        let ((reason, why), node) = (explain(state), pod.node);
        format!(
            "Holdfast holds node {node} ({reason}). {why} To remove this pod anyway: \
             kubectl delete pod -n {namespace} {name}. To end the hold, once the node is switched off: \
             kubectl taint node {node} {OUT_OF_SERVICE_TAINT}=nodeshutdown:NoExecute"
        )
    })
}
