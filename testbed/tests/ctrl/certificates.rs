//! Which certificate requests the controller approves.

use anyhow::{Result, ensure};
use holdfast_proto::names::{CERTIFICATE_LABEL, IDENTITY_SIGNER, SERVING_SIGNER};
use k8s_openapi::ByteString;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use crate::caller::{Caller, condition, refused};
use crate::stage::Stage;

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

#[derive(Clone, Copy, Debug)]
struct Ask {
    signer: &'static str,
    user: &'static str,
    group: &'static str,
    unit: Option<&'static str>,
    names: &'static [&'static str],
    usages: &'static [&'static str],
}

const IDENTITY: Ask = Ask {
    signer: IDENTITY_SIGNER,
    user: "holdfast:hub:asker",
    group: "holdfast:hubs",
    unit: None,
    names: &[],
    usages: &["digital signature", "client auth"],
};
const SERVING: Ask = Ask {
    signer: SERVING_SIGNER,
    user: "system:node:asker",
    group: "system:nodes",
    unit: None,
    names: &["169.254.2.1", "127.0.0.1", "::1"],
    usages: &["digital signature", "server auth"],
};

/// Files the request, and returns its path.
async fn file(caller: &Caller, ask: Ask) -> Result<String> {
    let mut params = CertificateParams::new(
        ask.names
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>(),
    )?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, ask.user);
    params
        .distinguished_name
        .push(DnType::OrganizationName, ask.group);
    if let Some(unit) = ask.unit {
        params
            .distinguished_name
            .push(DnType::OrganizationalUnitName, unit);
    }
    let pem = params.serialize_request(&KeyPair::generate()?)?.pem()?;
    let request = json!({
        "metadata": {"generateName": "test-", "labels": {CERTIFICATE_LABEL: "identity"}},
        "spec": {"signerName": ask.signer, "usages": ask.usages, "request": ByteString(pem.into())},
    });
    let filed = caller.post(REQUESTS, request).await?;
    Ok(format!(
        "{REQUESTS}/{}",
        filed["metadata"]["name"].as_str().unwrap_or_default()
    ))
}

#[tokio::test]
async fn a_node_gets_its_own_two_certificates_and_no_other() -> Result<()> {
    let stage = Stage::shared().await?;
    let node = stage.as_node("asker").await?;
    let early = [file(&node, IDENTITY).await?, file(&node, SERVING).await?];

    let denied = async |caller: &Caller, ask: Ask, words: &str| {
        let path = match file(caller, ask).await {
            // Newer API servers do not even let a node ask in another node's name.
            Err(error) if ask.user == "system:node:anchor" => {
                return refused(Err(error), "can only create a node CSR");
            }
            filed => filed?,
        };
        let request = stage
            .admin
            .until(&path, "to be decided", |it| {
                !it["status"]["conditions"].is_null()
            })
            .await?;
        let message = condition(&request, "Denied")["message"]
            .as_str()
            .unwrap_or_default();
        ensure!(message.contains(words), "{ask:?} got {}", request["status"]);
        Ok(())
    };
    for (ask, words) in [
        (
            Ask {
                user: "holdfast:hub:anchor",
                ..IDENTITY
            },
            "subject",
        ),
        (
            Ask {
                user: "system:kube-controller-manager",
                ..IDENTITY
            },
            "subject",
        ),
        (
            Ask {
                group: "system:nodes",
                ..IDENTITY
            },
            "subject",
        ),
        (
            Ask {
                unit: Some("more"),
                ..IDENTITY
            },
            "subject",
        ),
        (
            Ask {
                names: &["127.0.0.1"],
                ..IDENTITY
            },
            "no alternative names",
        ),
        (
            Ask {
                usages: &["client auth", "server auth"],
                ..IDENTITY
            },
            "usages",
        ),
        (
            Ask {
                user: "system:node:anchor",
                ..SERVING
            },
            "subject",
        ),
        (
            Ask {
                names: &["127.0.0.1", "10.0.0.1"],
                ..SERVING
            },
            "link-local",
        ),
        (
            Ask {
                names: &["kubernetes.default.svc"],
                ..SERVING
            },
            "link-local",
        ),
        (
            Ask {
                names: &[],
                ..SERVING
            },
            "link-local",
        ),
    ] {
        denied(&node, ask, words).await?;
    }
    denied(&stage.admin, IDENTITY, "only a node").await?;

    // The good requests are older than all those, and still wait for their Node.
    for path in &early {
        ensure!(stage.admin.get(path).await?["status"]["conditions"].is_null());
    }
    stage.add_node_object("asker", Value::Null).await?;
    for path in &early {
        node.until(path, "to be signed", |it| {
            it["status"]["certificate"].is_string()
        })
        .await?;
    }
    Ok(())
}
