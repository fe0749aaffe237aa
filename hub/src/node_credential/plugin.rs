//! Runs a kubeconfig's `exec` plugin, as client-go does.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::certificate::{certify, subject_and_expiry};
use super::held::{Proof, bearer};
use crate::config::kubeconfig::{Kubeconfig, Plugin};

const PLUGIN_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_OUTPUT: u64 = 1 << 20;

#[derive(Deserialize)]
struct Output {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// The credential, and when it expires. No message repeats the plugin's output, which may hold it.
pub(super) async fn run(
    plugin: &Plugin,
    kubeconfig: &Kubeconfig,
) -> Result<(Proof, Timestamp), String> {
    let outcome = tokio::time::timeout(PLUGIN_TIMEOUT, output_of(plugin, kubeconfig)).await;
    let output = outcome.unwrap_or_else(|_| Err("does not end".into()));
    output.and_then(|output| read(&output)).map_err(|problem| {
        format!(
            "the kubeconfig's plugin {} {problem}; run it by hand to see why",
            plugin.command.display()
        )
    })
}

async fn output_of(plugin: &Plugin, kubeconfig: &Kubeconfig) -> Result<Vec<u8>, String> {
    let mut info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": false}});
    if plugin.wants_cluster {
        let authorities = kubeconfig.cluster_ca.iter();
        let authorities =
            Vec::from_iter(authorities.map(|it| pem::Pem::new("CERTIFICATE", it.to_vec())));
        info["spec"]["cluster"] = json!({
            "server": kubeconfig.server.to_string(),
            "certificate-authority-data": STANDARD.encode(pem::encode_many(&authorities)),
        });
    }
    let mut command = tokio::process::Command::new(&plugin.command);
    command
        .args(&plugin.arguments)
        .envs(plugin.environment.clone());
    command.env("KUBERNETES_EXEC_INFO", info.to_string());
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let running = async {
        let (mut child, mut output) = (command.kill_on_drop(true).spawn()?, Vec::new());
        if let Some(stdout) = child.stdout.take() {
            stdout.take(LONGEST_OUTPUT).read_to_end(&mut output).await?;
        }
        Ok::<_, std::io::Error>((child.wait().await?, output))
    };
    match running.await {
        Ok((status, output)) if status.success() => Ok(output),
        Ok((status, _)) => Err(format!("fails with {status}")),
        Err(cause) => Err(format!("cannot be run ({cause})")),
    }
}

fn read(output: &[u8]) -> Result<(Proof, Timestamp), String> {
    let Output { status } =
        serde_json::from_slice(output).map_err(|_| "prints no ExecCredential")?;
    let expires = status.expiration_timestamp.unwrap_or(Timestamp::MAX);
    if let Some(token) = status.token.filter(|token| !token.is_empty()) {
        let header = bearer(&token.into()).map_err(|_| "prints a token that is none")?;
        return Ok((Proof::Token(header), expires));
    }
    let pair = status.client_certificate_data.zip(status.client_key_data);
    let (chain, key) = pair.ok_or("prints neither a token nor a certificate with its key")?;
    let chain = Vec::from_iter(CertificateDer::pem_slice_iter(chain.as_bytes()).flatten());
    let end = chain.first().and_then(subject_and_expiry);
    let key = certify(chain, key.as_bytes())
        .map_err(|_| "prints a certificate that does not fit its key")?;
    Ok((
        Proof::Key(Arc::new(key)),
        end.map_or(expires, |(_, end)| end.min(expires)),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_gives_a_token_or_a_certificate_and_its_output_is_never_repeated() {
        let made = rcgen::generate_simple_self_signed([]).unwrap();
        let said = |status| read(json!({"status": status}).to_string().as_bytes());
        let token = said(json!({"token": "SECRET", "expirationTimestamp": "2030-01-01T00:00:00Z"}));
        assert!(
            matches!(token, Ok((Proof::Token(header), end)) if header == "Bearer SECRET" && end < Timestamp::MAX)
        );
        let pair = json!({"clientCertificateData": made.cert.pem(), "clientKeyData": made.signing_key.serialize_pem()});
        assert!(matches!(said(pair), Ok((Proof::Key(_), _))));
        for odd in [
            json!("SECRET"),
            json!({"token": "SECRET\u{0}"}),
            json!({"token": "SECRET", "expirationTimestamp": "SECRET"}),
            json!({"clientCertificateData": "SECRET", "clientKeyData": "SECRET"}),
            json!({}),
        ] {
            assert!(!said(odd).unwrap_err().contains("SECRET"));
        }
    }
}
