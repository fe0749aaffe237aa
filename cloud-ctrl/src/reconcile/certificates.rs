//! Approves or denies hubs' CertificateSigningRequests.

use holdfast_proto::names::{IDENTITY_SIGNER, OWN_SIGNER, REASON_USE_OWN_SIGNER};
use serde_json::json;

use super::{Outcome, Request, Verb};
use crate::model::{Model, Purpose};

pub fn reconcile(model: &Model, requests: &mut Vec<Request>) {
    if model.purpose == Purpose::Uninstall {
        return;
    }
    for (name, request) in &model.signing_requests {
        let mut reason = "HoldfastReview";
        let (decision, message) = match &request.review {
            // Without that signer, the controller may not even deny a request for it.
            _ if request.signer == OWN_SIGNER && !model.has_own_signer => continue,
            Some(Ok(_)) if request.signer == IDENTITY_SIGNER && model.has_own_signer => {
                reason = REASON_USE_OWN_SIGNER;
                ("Denied", format!("hubs use the signer {OWN_SIGNER} here"))
            }
            Some(Ok(node)) if model.nodes.contains_key(node) => {
                ("Approved", format!("for the hub of {node}"))
            }
            Some(Err(refusal)) => ("Denied", refusal.clone()),
            // A hub starts before its kubelet has registered the node.
            Some(Ok(_)) | None => continue,
        };
        let condition =
            json!({"type": decision, "status": "True", "reason": reason, "message": message});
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
