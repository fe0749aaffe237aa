//! Keeps `kubelet.kubeconfig` and the node's credential in step with the kubelet's own files.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::config::kubeconfig::{Kubeconfig, Login};
use crate::local_authority::LocalAuthority;
use crate::node_credential::{EXPIRY_REMEDY, NodeCredential};
use crate::state_file;

const CHECK_EVERY: Duration = Duration::from_secs(10);
/// A plugin may need the uplink, and the node's lease needs the plugin.
const RETRY_PLUGIN_EVERY: Duration = Duration::from_secs(3);

pub(crate) struct KubeletAccess {
    file: PathBuf,
    listener: SocketAddr,
    listener_ca: String,
    /// A certificate and its key, for a kubelet that has none of the cluster's.
    local_login: String,
    credential: Arc<NodeCredential>,
}

impl KubeletAccess {
    pub(crate) fn new(
        state_dir: &Path,
        listener: SocketAddr,
        authority: &LocalAuthority,
        credential: Arc<NodeCredential>,
    ) -> Result<Self, rcgen::Error> {
        Ok(Self {
            file: state_dir.join("kubelet.kubeconfig"),
            listener,
            listener_ca: authority.certificate.clone(),
            local_login: authority.issue_login(credential.node_name())?,
            credential,
        })
    }

    /// Writes the file unless it is right already, as it may be on a read-only disk.
    pub(crate) fn publish(&self, original: &Kubeconfig) -> Result<(), String> {
        let content = original.through_hub(self.listener, &self.listener_ca, &self.local_login);
        if crate::small_file::read(&self.file).is_ok_and(|old| old == content.as_bytes()) {
            return Ok(());
        }
        state_file::replace(&self.file, content.as_bytes()).map_err(|cause| {
            format!(
                "cannot write {}: {cause}; mend the disk, or change stateDir",
                self.file.display()
            )
        })
    }

    /// Follows rotations for ever, and logs each new problem once.
    pub(crate) async fn follow(self) {
        let access = Arc::new(self);
        let mut last_problem = None;
        loop {
            let problem = access.clone().check().await.err();
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::warn!("{problem}");
            }
            let uses_plugin = access.credential.kubelets_certificate_expires().is_none();
            let is_urgent = uses_plugin && problem.is_some();
            last_problem = problem;
            tokio::time::sleep(if is_urgent {
                RETRY_PLUGIN_EVERY
            } else {
                CHECK_EVERY
            })
            .await;
        }
    }

    async fn check(self: Arc<Self>) -> Result<(), String> {
        let access = self.clone();
        let on_disk = tokio::task::spawn_blocking(move || {
            let original = access.credential.reload()?;
            let published = access.publish(&original);
            Ok::<_, crate::config::Error>((original, published))
        });
        let on_disk = on_disk.await.map_err(|cause| cause.to_string())?;
        let (original, published) = on_disk.map_err(|cause| cause.to_string())?;
        self.credential.refresh(&original).await?;
        published?;
        match original.login {
            Login::Certificate { .. } if self.credential.has_expired() => Err(EXPIRY_REMEDY.into()),
            _ => Ok(()),
        }
    }
}
