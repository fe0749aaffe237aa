//! Writes `site.kubeconfig`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tower::BoxError;

use crate::config::kubeconfig::for_listener;
use crate::local_authority::LocalAuthority;
use crate::{small_file, state_file, supervisor};

const WRITE_AGAIN: Duration = Duration::from_secs(10);

/// Writes the file at once or, if the disk refuses, as soon as it can.
pub(crate) fn publish(state_dir: &Path, listener: SocketAddr, authority: Arc<LocalAuthority>) {
    let file: PathBuf = state_dir.join("site.kubeconfig");
    let attempt = move || write(&file, listener, &authority);
    let Err(cause) = attempt() else { return };
    tracing::warn!(%cause, "site.kubeconfig is not written; mend the disk");
    supervisor::short_lived(async move {
        loop {
            tokio::time::sleep(WRITE_AGAIN).await;
            if let Ok(Ok(())) = tokio::task::spawn_blocking(attempt.clone()).await {
                return;
            }
        }
    });
}

/// A file that is right already stays, as it must on a read-only disk.
fn write(file: &Path, listener: SocketAddr, authority: &LocalAuthority) -> Result<(), BoxError> {
    let content = |login: &str| {
        let login = json!({"client-certificate-data": login, "client-key-data": login});
        for_listener(listener, &authority.certificate, "site", "site", &login)
    };
    let old = small_file::read(file).unwrap_or_default();
    let parsed: Value = serde_json::from_slice(&old).unwrap_or_default();
    let login = parsed["users"][0]["user"]["client-key-data"].as_str();
    if login.is_some_and(|login| content(login).as_bytes() == old) {
        return Ok(());
    }
    let login = STANDARD.encode(authority.issue_site_login()?);
    Ok(state_file::replace(file, content(&login).as_bytes())?)
}
