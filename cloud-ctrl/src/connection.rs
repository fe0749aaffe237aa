//! Reaching the API server.

use std::path::PathBuf;
use std::time::Duration;

use kube::Client;

use crate::error::{Error, cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Which cluster to work on.
#[derive(Clone, Debug, clap::Args)]
pub struct Connection {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace of the leader's Lease and the webhook's Secret
    #[arg(long, default_value = "holdfast-system")]
    pub(crate) namespace: String,
}

impl Connection {
    /// Fails on credentials that cannot work. An API server that is only down is waited for later.
    pub(crate) async fn open(&self) -> Result<Client, Error> {
        // An error means that a provider is installed already.
        let _ = std::sync::Arc::unwrap_or_clone(crate::crypto::provider()).install_default();
        let client = self.client().await.map_err(|error| Error::Kubeconfig {
            origin: match &self.kubeconfig {
                Some(path) => path.display().to_string(),
                None => "the default kubeconfig or service account".to_owned(),
            },
            cause: cause(error.as_ref()),
        })?;
        match tokio::time::timeout(CONNECT_TIMEOUT, client.apiserver_version()).await {
            Ok(Err(error)) if is_distrust(&error) => Err(Error::Distrusted(cause(&error))),
            _ => Ok(client),
        }
    }

    async fn client(&self) -> Result<Client, Box<dyn std::error::Error>> {
        let mut config = crate::credentials::load(self.kubeconfig.as_deref()).await?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // A write that the client repeats by itself could outlive this replica's leadership.
        config.default_retry = false;
        Ok(Client::try_from(config)?)
    }
}

fn is_distrust(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code == 401,
        other => cause(other).contains("invalid peer certificate"),
    }
}
