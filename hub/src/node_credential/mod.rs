//! What the node proves itself with to the API server, followed through its rotations.

mod certificate;
mod held;
mod plugin;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use parking_lot::RwLock;
use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;

pub(crate) use self::certificate::subject_and_expiry;
pub(crate) use self::held::bearer;
use self::held::{Held, Proof};
use crate::config::Error;
use crate::config::kubeconfig::{Kubeconfig, Login};

/// What the operator does about a certificate that the kubelet could not rotate in time.
pub(crate) const EXPIRY_REMEDY: &str = "the node's client certificate has expired; the hub answers the kubelet from its cache until you run `holdfast-hub rejoin --token TOKEN`, with a token from `kubeadm token create`";
/// Names a node that has no certificate, if its configuration does not.
pub(crate) const NAME_VARIABLE: &str = "HOLDFAST_NODE_NAME";
/// A plugin is run again when its credential has this long left, or half of its life.
const REFRESH_AHEAD: SignedDuration = SignedDuration::from_mins(2);

/// The node's certificate and key, or its token, as its kubeconfig gives them.
#[derive(Debug)]
pub struct NodeCredential {
    kubeconfig: PathBuf,
    node_name: String,
    held: RwLock<Held>,
}

impl NodeCredential {
    /// Checks the credential in `kubeconfig`, which was read from `path`.
    pub fn new(
        path: &Path,
        kubeconfig: &Kubeconfig,
        expected_name: Option<&str>,
    ) -> Result<Self, Error> {
        let (name, held) = read(path, kubeconfig, expected_name)?;
        let name = name.or(expected_name.map(str::to_owned));
        Ok(Self {
            kubeconfig: path.to_owned(),
            node_name: name.unwrap_or_else(kubelets_default_name),
            held: RwLock::new(held),
        })
    }

    /// The name that the certificate gives the node, or else its configuration or its host.
    pub fn node_name(&self) -> &str {
        &self.node_name
    }

    pub(crate) fn key(&self) -> Option<Arc<CertifiedKey>> {
        match &self.held.read().proof {
            Some(Proof::Key(key)) => Some(key.clone()),
            Some(Proof::Token(_)) | None => None,
        }
    }

    pub(crate) fn authorization(&self) -> Option<HeaderValue> {
        match &self.held.read().proof {
            Some(Proof::Token(header)) => Some(header.clone()),
            Some(Proof::Key(_)) | None => None,
        }
    }

    /// A request without any would count as a stranger's, and its refusal as the node's.
    pub(crate) fn has_proof(&self) -> bool {
        self.held.read().proof.is_some()
    }

    pub(crate) fn expires(&self) -> Timestamp {
        self.held.read().expires
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires() < Timestamp::now()
    }

    /// When the certificate in the kubelet's file expires; `None` if it logs in another way.
    pub(crate) fn kubelets_certificate_expires(&self) -> Option<Timestamp> {
        Some(self.held.read().on_disk.as_ref()?.expires)
    }

    /// Whether the kubelet's file holds a certificate that only the hub accepts.
    pub(crate) fn has_stand_in(&self) -> bool {
        (self.held.read().on_disk.as_ref())
            .is_some_and(|it| certificate::is_stand_in(&it.certificate))
    }

    /// Whether `presented` is this node's certificate. Its dates do not matter: a node must come
    /// back after an outage of any length, and with any clock.
    pub(crate) fn is_own(&self, presented: &CertificateDer<'_>) -> bool {
        let matches = || {
            let held = self.held.read();
            let on_disk = held.on_disk.iter().map(|it| &it.certificate);
            on_disk.chain(&held.previous).any(|own| own == presented)
        };
        matches() || (self.reload().is_ok() && matches())
    }

    /// The API server has refused it, so a plugin's is due again.
    pub(crate) fn note_refusal(&self) {
        self.held.write().stale = Timestamp::UNIX_EPOCH;
    }

    /// Reads the files again. After an error the credential is as it was.
    pub(crate) fn reload(&self) -> Result<Kubeconfig, Error> {
        let kubeconfig = Kubeconfig::load(&self.kubeconfig)?;
        if matches!(kubeconfig.login, Login::Plugin(_)) {
            return Ok(kubeconfig);
        }
        let (_, mut fresh) = read(&self.kubeconfig, &kubeconfig, Some(&self.node_name))?;
        let mut held = self.held.write();
        let certificate = |held: &Held| held.on_disk.as_ref().map(|it| it.certificate.clone());
        if fresh.on_disk.is_none() {
            *held = fresh;
        } else if certificate(&fresh) != certificate(&held) {
            tracing::info!(expires = %fresh.expires, "the kubelet has a new client certificate");
            fresh.previous = certificate(&held);
            *held = fresh;
        }
        Ok(kubeconfig)
    }

    /// Runs the kubeconfig's plugin, if it has one and that is due.
    pub(crate) async fn refresh(&self, kubeconfig: &Kubeconfig) -> Result<(), String> {
        let Login::Plugin(plugin) = &kubeconfig.login else {
            return Ok(());
        };
        if Timestamp::now() < self.held.read().stale {
            return Ok(());
        }
        let (proof, expires) = plugin::run(plugin, kubeconfig).await?;
        let ahead = (expires.duration_since(Timestamp::now()) / 2).min(REFRESH_AHEAD);
        *self.held.write() = Held {
            proof: Some(proof),
            expires,
            stale: expires.checked_sub(ahead).unwrap_or(expires),
            ..Held::default()
        };
        Ok(())
    }
}

/// Also gives the name, if a certificate has one.
fn read(
    path: &Path,
    kubeconfig: &Kubeconfig,
    expected_name: Option<&str>,
) -> Result<(Option<String>, Held), Error> {
    match &kubeconfig.login {
        Login::Certificate { certificate, key } => {
            let (name, held) = certificate::read(certificate, key, expected_name)?;
            Ok((Some(name), held))
        }
        Login::Token(token) => {
            let header = bearer(token).map_err(|problem| Error::new(path, problem))?;
            let held = Held {
                proof: Some(Proof::Token(header)),
                expires: Timestamp::MAX,
                ..Held::default()
            };
            Ok((None, held))
        }
        Login::Plugin(_) => Ok((None, Held::default())),
    }
}

fn kubelets_default_name() -> String {
    let host = || nix::unistd::gethostname().unwrap_or_default();
    let name = std::env::var_os(NAME_VARIABLE).unwrap_or_else(host);
    name.to_string_lossy().trim().to_lowercase()
}
