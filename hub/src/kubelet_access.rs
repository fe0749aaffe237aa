//! Keeps `kubelet.kubeconfig` and the node's credential in step with the kubelet's own files.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::config::kubeconfig::Kubeconfig;
use crate::node_credential::{EXPIRY_REMEDY, NodeCredential};
use crate::state_file;

const CHECK_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct KubeletAccess {
    file: PathBuf,
    listener: SocketAddr,
    listener_ca: String,
    credential: Arc<NodeCredential>,
}

impl KubeletAccess {
    pub(crate) fn new(
        state_dir: &Path,
        mut listener: SocketAddr,
        listener_ca: String,
        credential: Arc<NodeCredential>,
    ) -> Self {
        if listener.ip().is_unspecified() {
            listener.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Self {
            file: state_dir.join("kubelet.kubeconfig"),
            listener,
            listener_ca,
            credential,
        }
    }

    /// Writes the file unless it is right already, as it may be on a read-only disk.
    pub(crate) fn publish(&self, original: &Kubeconfig) -> Result<(), String> {
        let content = original.through_hub(self.listener, &self.listener_ca);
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
            let checked = access.clone();
            let problem = tokio::task::spawn_blocking(move || checked.check().err())
                .await
                .ok()
                .flatten();
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::warn!("{problem}");
            }
            last_problem = problem;
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }

    fn check(&self) -> Result<(), String> {
        let original = self
            .credential
            .reload()
            .map_err(|cause| cause.to_string())?;
        self.publish(&original)?;
        if self.credential.has_expired() {
            Err(EXPIRY_REMEDY.into())
        } else {
            Ok(())
        }
    }
}
