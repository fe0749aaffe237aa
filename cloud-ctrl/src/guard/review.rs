//! Answers the API server's admission reviews.

use std::time::Duration;

use holdfast_core::policy::Recorded;
use holdfast_proto::names::{ROLLOUT, SKIP_HELD};
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation};
use kube::core::{DynamicObject, Status};
use kube::{Api, Client};
use serde_json::json;

use super::Guard;
use crate::engine::Subject;
use crate::listener::{Response, respond};
use crate::reconcile::wording::explain;
use crate::view::node::{NodeView, OUT_OF_SERVICE_TAINT};
use crate::view::pod::{PodView, Workload};
use crate::view::{annotation, is_name};

/// Above the largest object that the API server stores.
const MAX_BODY: usize = 4 << 20;
const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

/// The webhook's registration picks the requests: an eviction of some kind, or the stock controller
/// giving a node up.
pub async fn answer(guard: &Guard, request: http::Request<Incoming>) -> Response {
    let body = Limited::new(request.into_body(), MAX_BODY).collect().await;
    let review = body.ok().and_then(|body| {
        serde_json::from_slice::<AdmissionReview<DynamicObject>>(&body.to_bytes()).ok()
    });
    let request: Option<AdmissionRequest<_>> = review.and_then(|review| review.try_into().ok());
    let is_of_node = |it: &AdmissionRequest<_>| it.resource.resource == "nodes";
    // The names go into a request that is made with the controller's rights.
    let is_named = |it: &AdmissionRequest<_>| {
        is_name(&it.name) && (is_of_node(it) || it.namespace.as_deref().is_some_and(is_name))
    };
    let Some(request) = request.filter(is_named) else {
        return respond(
            StatusCode::BAD_REQUEST,
            "text/plain",
            "expected an AdmissionReview for a pod or a node\n",
        );
    };
    let judging = async {
        if is_of_node(&request) {
            return objection_to_giving_up(guard, &request.name).await;
        }
        let (namespace, name) = (request.namespace.as_deref()?, &request.name);
        let is_eviction = request.operation == Operation::Create;
        let is_rollout = request.user_info.username.as_deref() == Some(DAEMON_SET_CONTROLLER);
        let message = match objection(&guard.client, namespace, name, is_rollout).await {
            None if is_eviction => objection_to_last(guard, namespace, name).await,
            objection => objection,
        }?;
        guard.refused.inc();
        Some(message)
    };
    let mut response = AdmissionResponse::from(&request);
    if let Ok(Some(message)) = tokio::time::timeout(LOOKUP_TIMEOUT, judging).await {
        response.allowed = false;
        response.result = Status::failure(&message, "Forbidden").with_code(403);
    }
    let review = json!(response.into_review());
    respond(StatusCode::OK, "application/json", review.to_string())
}

/// A controller manager that thaws has seen no renewal for a while, and would make every pod unready.
/// This reads nothing from the API server, which may still be frozen.
async fn objection_to_giving_up(guard: &Guard, node: &str) -> Option<String> {
    (ask(guard, Subject::Node(node.to_owned())).await?).then(|| {
        format!(
            "Holdfast judges node {node}: its lease is fresh, or the control plane itself was away"
        )
    })
}

/// A disruption budget counts the pods of held nodes as healthy.
async fn objection_to_last(guard: &Guard, namespace: &str, name: &str) -> Option<String> {
    (ask(guard, Subject::Pod(format!("{namespace}/{name}"))).await?).then(|| {
        format!(
            "This is the last replica that the cloud can reach: the others are on nodes that Holdfast holds. \
             Add a replica first, or remove it anyway: kubectl delete pod -n {namespace} {name}"
        )
    })
}

async fn ask(guard: &Guard, subject: Subject) -> Option<bool> {
    let (reply, answer) = tokio::sync::oneshot::channel();
    guard.engine.send((subject, reply)).await.ok()?;
    answer.await.ok()
}

/// The stock controller may act before Holdfast has taken its rollout over.
async fn skips_held_nodes(client: &Client, namespace: &str, pod: &PodView) -> Option<bool> {
    let name = pod.owned_by(Workload::DaemonSet).filter(|it| is_name(it))?;
    let set = Api::<DaemonSet>::namespaced(client.clone(), namespace)
        .get_metadata(name)
        .await
        .ok()?;
    Some(annotation(&set.metadata, ROLLOUT)?.trim() == SKIP_HELD)
}

/// Why the pod must stay; `None` also when that cannot be found out.
///
/// It reads both objects afresh: the stock controller soon gives up on a deletion, so a cache that
/// is a moment behind could keep a lost node's pods.
async fn objection(
    client: &Client,
    namespace: &str,
    name: &str,
    is_rollout: bool,
) -> Option<String> {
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
    let is_held = matches!(state, Recorded::Held(_)) && !node.out_of_service;
    (is_held && (!is_rollout || skips_held_nodes(client, namespace, &pod).await?)).then(|| {
        let ((reason, why), node) = (explain(state), pod.node);
        format!(
            "Holdfast holds node {node} ({reason}). {why} To remove this pod anyway: \
             kubectl delete pod -n {namespace} {name}. To end the hold, once the node is switched off: \
             kubectl taint node {node} {OUT_OF_SERVICE_TAINT}=nodeshutdown:NoExecute"
        )
    })
}
