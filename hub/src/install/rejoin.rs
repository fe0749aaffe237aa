//! Gets a node whose certificate has expired a new one, with no pod stopped.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use holdfast_proto::names::{KUBELET_SIGNER, NODE_USER_PREFIX, NODES_GROUP};
use secrecy::SecretString;
use tokio::sync::watch;

use super::connection::Connection;
use super::error::Error;
use super::kubelet::{Environment, Kubelet};
use crate::config::kubeconfig::Login;
use crate::config::{Config, DEFAULT_PATH};
use crate::identity::{Application, RequestError};
use crate::systemd::systemctl::{self, KUBELET};
use crate::{node_credential, state_file};

/// The arguments of `rejoin`.
#[derive(clap::Args, Debug)]
pub struct Rejoin {
    /// A bootstrap token, such as `kubeadm token create` prints on the control plane.
    #[arg(long, env = "HOLDFAST_TOKEN", hide_env_values = true)]
    token: SecretString,
    /// The hub's configuration file.
    #[arg(long, value_name = "FILE", default_value = DEFAULT_PATH)]
    config: PathBuf,
    /// How long the cluster has to approve and sign the certificate.
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Rejoin {
    /// Changes nothing on the node until the new certificate has come. Returns what to tell the operator.
    pub async fn run(self) -> Result<String, Error> {
        let (config, kubelet) = (Config::load(&self.config)?, Kubelet::find().ok());
        let environment = kubelet.as_ref().map(|it| it.environment.clone());
        let environment = environment.unwrap_or_else(|| Environment::from_iter(std::env::vars()));
        let name = config.node_name.as_deref();
        let way = Connection::open(
            &config.kubeconfig,
            name,
            config.servers.clone(),
            &environment,
        )?;
        let (certificate_file, key_file) = match &way.kubeconfig.login {
            Login::Certificate { certificate, key } if !certificate.embedded && !key.embedded => {
                (&certificate.path, &key.path)
            }
            _ => {
                return Err(Error::Unfit(format!(
                    "{} names no files for a client certificate and its key; renew its credential as your distribution says",
                    config.kubeconfig.display()
                )));
            }
        };
        let (chain, key) = self.apply(&way).await?;
        let stored = match certificate_file == key_file {
            true => store_pair(certificate_file, &(chain + &key)),
            false => state_file::replace(key_file, key.as_bytes())
                .and_then(|()| state_file::replace(certificate_file, chain.as_bytes())),
        };
        stored.map_err(Error::file(certificate_file))?;
        if kubelet.is_none() {
            return Ok(
                "The node has a new certificate. Restart the kubelet; pods keep running.".into(),
            );
        }
        systemctl::run(&["restart", KUBELET])?;
        Ok(
            "The node has a new certificate, and rejoins within a minute. Its pods keep running."
                .into(),
        )
    }

    async fn apply(&self, way: &Connection) -> Result<(String, String), Error> {
        let token =
            node_credential::bearer(&self.token).map_err(|cause| Error::Unfit(cause.into()))?;
        let application = Application {
            user: format!("{NODE_USER_PREFIX}{}", way.credential.node_name()),
            group: NODES_GROUP,
            signer: KUBELET_SIGNER,
            addresses: &[],
            label: None,
        };
        let (upstream, wait) = (&way.upstream, watch::Sender::default());
        let filing = application.file(upstream.client_with(token), upstream.state(), &wait);
        let problem = match (tokio::time::timeout(self.timeout, filing).await, upstream.server()) {
            (Ok(Ok((issued, _))), _) => return Ok((issued.chain, issued.key)),
            (Ok(Err(RequestError::NodeRefused)), _) => {
                "the API server refuses the token; make a new one with `kubeadm token create`".into()
            }
            (_, Err(cause)) => format!("the API server cannot be reached ({cause}); wait for the uplink"),
            (Ok(Err(cause)), _) => cause.to_string(),
            (Err(_), _) => "the cluster has not signed the request; see `kubectl get csr`, approve it, or raise --timeout".into(),
        };
        Err(Error::Unfit(problem))
    }
}

/// The kubelet's own store is a link to the newest of its files, and it insists on that.
fn store_pair(current: &Path, pair: &str) -> io::Result<()> {
    if !current.is_symlink() {
        return state_file::replace(current, pair.as_bytes());
    }
    let name = jiff::Timestamp::now().strftime("kubelet-client-%F-%H-%M-%S.pem");
    let (file, link) = (
        current.with_file_name(name.to_string()),
        current.with_added_extension("new"),
    );
    state_file::replace(&file, pair.as_bytes())?;
    let _ = std::fs::remove_file(&link);
    std::os::unix::fs::symlink(&file, &link)?;
    std::fs::rename(link, current)?;
    std::fs::File::open(current.with_file_name("."))?.sync_all()
}
