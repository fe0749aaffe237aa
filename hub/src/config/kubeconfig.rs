//! Reads the kubelet's original kubeconfig, and renders the one that leads it to the hub.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::config::{NamedAuthInfo, NamedCluster};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;

use super::{Error, Server, document};

/// What the current context of a kubeconfig says.
pub struct Kubeconfig {
    /// The API server.
    pub server: Server,
    /// The name to expect in the server's certificate, if not its host's.
    pub tls_server_name: Option<String>,
    /// The authorities that the server's certificate must chain to.
    pub cluster_ca: Vec<CertificateDer<'static>>,
    pub(crate) certificate: Pem,
    pub(crate) key: Pem,
}

/// PEM text that is embedded in a kubeconfig or referenced by it.
pub(crate) struct Pem {
    pub(crate) text: Vec<u8>,
    /// The file that holds the text.
    pub(crate) path: PathBuf,
    embedded: bool,
}

/// Not kube's whole `Kubeconfig`, which refuses a file if any context leaves its cluster out.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    current_context: Option<String>,
    contexts: Option<Vec<NamedContext>>,
    clusters: Option<Vec<NamedCluster>>,
    users: Option<Vec<NamedAuthInfo>>,
}

#[derive(Deserialize)]
struct NamedContext {
    name: String,
    context: Option<Context>,
}

#[derive(Deserialize)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
}

impl Kubeconfig {
    /// Reads a kubeconfig and the files that it refers to.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let file: File = document::read(path)?;
        let invalid = |problem: String| Error::new(path, problem);
        let contexts = file
            .contexts
            .into_iter()
            .flatten()
            .map(|it| (it.name, it.context));
        let clusters = file
            .clusters
            .into_iter()
            .flatten()
            .map(|it| (it.name, it.cluster));
        let users = file
            .users
            .into_iter()
            .flatten()
            .map(|it| (it.name, it.auth_info));
        let context = pick("context", contexts.collect(), file.current_context).map_err(invalid)?;
        let cluster = pick("cluster", clusters.collect(), context.cluster).map_err(invalid)?;
        let user = pick("user", users.collect(), context.user).map_err(invalid)?;
        let key_data = user
            .client_key_data
            .as_ref()
            .map(ExposeSecret::expose_secret);
        if cluster.proxy_url.is_some_and(|url| !url.is_empty()) {
            return Err(invalid(
                "the hub cannot use proxy-url; give it a direct route to the API server".into(),
            ));
        }
        let ca = Pem::load(
            path,
            "certificate-authority",
            cluster.certificate_authority_data.as_deref(),
            cluster.certificate_authority,
        )?;
        Ok(Self {
            server: cluster
                .server
                .unwrap_or_default()
                .try_into()
                .map_err(|cause| invalid(format!("server: {cause}")))?,
            tls_server_name: cluster.tls_server_name.filter(|name| !name.is_empty()),
            cluster_ca: ca.certificates("certificate-authority")?,
            certificate: Pem::load(
                path,
                "client-certificate",
                user.client_certificate_data.as_deref(),
                user.client_certificate,
            )?,
            key: Pem::load(path, "client-key", key_data, user.client_key)?,
        })
    }

    /// The same credentials, for the hub at `listener`. Files stay references, so that the kubelet
    /// goes on rotating them.
    pub(crate) fn through_hub(&self, listener: SocketAddr, listener_ca: &str) -> String {
        let user: serde_json::Map<_, _> = [
            ("client-certificate", &self.certificate),
            ("client-key", &self.key),
        ]
        .into_iter()
        .map(|(key, pem)| match pem.embedded {
            true => (format!("{key}-data"), STANDARD.encode(&pem.text).into()),
            false => (key.to_owned(), pem.path.to_string_lossy().into()),
        })
        .collect();
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "holdfast", "cluster": {
                "server": format!("https://{listener}"),
                "certificate-authority-data": STANDARD.encode(listener_ca),
            }}],
            "users": [{"name": "kubelet", "user": user}],
            "contexts": [{"name": "holdfast", "context": {"cluster": "holdfast", "user": "kubelet"}}],
            "current-context": "holdfast",
        });
        format!("{config:#}\n")
    }
}

impl Pem {
    fn load(
        kubeconfig: &Path,
        key: &str,
        data: Option<&str>,
        file: Option<String>,
    ) -> Result<Self, Error> {
        if let Some(data) = data.filter(|data| !data.is_empty()) {
            let text = STANDARD
                .decode(data.split_whitespace().collect::<String>())
                .map_err(|_| {
                    Error::new(
                        kubeconfig,
                        format!("{key}-data is not base64; copy it again in full"),
                    )
                })?;
            return Ok(Self {
                text,
                path: kubeconfig.to_owned(),
                embedded: true,
            });
        }
        let file = file.filter(|file| !file.is_empty()).ok_or_else(|| {
            Error::new(
                kubeconfig,
                format!(
                    "it has no {key}; name the kubeconfig of a kubelet that has joined its cluster"
                ),
            )
        })?;
        let path = document::beside(kubeconfig, Path::new(&file));
        let text = document::read_bytes(&path)?;
        let text = holdfast_files::decode(&text).as_bytes().to_vec();
        Ok(Self {
            text,
            path,
            embedded: false,
        })
    }

    pub(crate) fn certificates(&self, key: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
        CertificateDer::pem_slice_iter(&self.text)
            .collect::<Result<Vec<_>, _>>()
            .ok()
            .filter(|chain| !chain.is_empty())
            .ok_or_else(|| {
                Error::new(
                    &self.path,
                    format!("the {key} is not a PEM certificate; restore the original"),
                )
            })
    }
}

/// The entry called `name`, or the only one if no name is given.
fn pick<T>(
    kind: &str,
    mut entries: Vec<(String, Option<T>)>,
    name: Option<String>,
) -> Result<T, String> {
    match name.filter(|name| !name.is_empty()) {
        Some(name) => {
            let found = entries.into_iter().find(|(own, _)| *own == name);
            found
                .and_then(|(_, entry)| entry)
                .ok_or_else(|| format!("it has no {kind} {name:?}; add it, or select another"))
        }
        None if entries.len() > 1 => Err(format!(
            "it has several {kind}s and selects none; set current-context, with a cluster and a user"
        )),
        None => entries
            .pop()
            .and_then(|(_, entry)| entry)
            .ok_or_else(|| format!("it has no {kind}; name the kubelet's kubeconfig")),
    }
}
