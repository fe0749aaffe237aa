//! Approves or denies hubs' CertificateSigningRequests.

use serde_json::json;

use super::{Outcome, Request, Verb};
use crate::model::{Model, Purpose};

pub fn reconcile(model: &Model, requests: &mut Vec<Request>) {
    if model.purpose == Purpose::Uninstall {
        return;
    }
    for (name, request) in &model.signing_requests {
        let (decision, message) = match &request.review {
            Some(Ok(node)) if model.nodes.contains_key(node) => {
                ("Approved", format!("for the hub of {node}"))
            }
            Some(Err(refusal)) => ("Denied", refusal.clone()),
            // A hub starts before its kubelet has registered the node.
            Some(Ok(_)) | None => continue,
        };
        let condition = json!({"type": decision, "status": "True", "reason": "HoldfastReview", "message": message});
        // Unlike most names, these may hold any character but a slash.
        let escaped: String = name.bytes().map(escape).collect();
        let path = format!("/apis/certificates.k8s.io/v1/certificatesigningrequests/{escaped}");
        let body = json!({"status": {"conditions": [condition]}});
        let log = Outcome::Log(format!(
            "{decision} certificate request {name:?}: {message}"
        ));
        let patch = Request::new(Verb::MergePatch, path, &request.version, body);
        requests.push(patch.on("/approval").telling(Some(log)));
    }
}

fn escape(byte: u8) -> String {
    match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'-' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    }
}
