//! The ValidatingWebhookConfiguration.

use std::str::FromStr;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

pub const NAME: &str = "holdfast-eviction-guard";
const SERVICE: &str = "holdfast-ctrl";

/// Scale-downs and rollouts delete pods too, and of those only a DaemonSet's are judged.
/// Where all controllers share one user, the taint
/// manager's deletions are known by the condition that it sets first.
const IS_EVICTION: &str = "request.operation == 'CREATE' || \
    request.userInfo.username in ['system:serviceaccount:kube-system:node-controller', \
    'system:serviceaccount:kube-system:daemon-set-controller', \
    'system:serviceaccount:kube-system:taint-eviction-controller'] || \
    request.userInfo.username == 'system:kube-controller-manager' && \
    oldObject.status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && \
    c.status == 'True' && c.?reason.orValue('') == 'DeletionByTaintManager')";

/// The stock controller makes a node's `Ready` condition Unknown, and then its pods unready.
const GIVES_NODE_UP: &str = "request.userInfo.username in ['system:kube-controller-manager', \
    'system:serviceaccount:kube-system:node-controller'] && \
    [oldObject, object].map(node, node.status.?conditions.orValue([]).exists(c, \
    c.type == 'Ready' && c.status == 'Unknown')) == [false, true]";

/// An `https` URL at which the API server reaches the webhook.
#[derive(Clone, Debug)]
pub struct WebhookUrl {
    url: String,
    host: String,
}

impl FromStr for WebhookUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uri = text.parse::<http::Uri>().ok();
        let usable =
            uri.filter(|uri| uri.scheme_str() == Some("https") && !text.contains(['?', '#', '@']));
        let host = usable.as_ref().and_then(http::Uri::host);
        let host = host.ok_or("expected https://HOST[:PORT][/PATH]")?;
        Ok(Self {
            url: text.to_owned(),
            host: host.trim_matches(['[', ']']).to_owned(),
        })
    }
}

/// The name that the API server expects in the certificate.
pub fn host(url: Option<&WebhookUrl>, namespace: &str) -> String {
    url.map_or_else(
        || format!("{SERVICE}.{namespace}.svc"),
        |url| url.host.clone(),
    )
}

pub fn manifest(url: Option<&WebhookUrl>, namespace: &str, authorities: &str) -> Value {
    let mut client_config = match url {
        Some(url) => json!({"url": url.url}),
        None => json!({"service": {"namespace": namespace, "name": SERVICE, "port": 443}}),
    };
    client_config["caBundle"] = json!(ByteString(authorities.into()));
    let rule = |operation, resource| json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
    let webhook = |name: &str, rules: &[Value], (condition, expression): (&str, &str)| {
        json!({
            "name": format!("{name}.holdfast.dev"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 5,
            "clientConfig": client_config,
            "rules": rules,
            "matchConditions": [{"name": condition, "expression": expression}],
        })
    };
    let evictions = [rule("CREATE", "pods/eviction"), rule("DELETE", "pods")];
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": NAME},
        "webhooks": [
            webhook("eviction-guard", &evictions, ("is-an-eviction", IS_EVICTION)),
            webhook("node-guard", &[rule("UPDATE", "nodes/status")], ("gives-a-node-up", GIVES_NODE_UP)),
        ],
    })
}
