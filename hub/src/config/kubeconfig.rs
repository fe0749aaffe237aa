//! Reads the kubelet's original kubeconfig, and renders the one that leads it to the hub.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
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

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    current_context: Option<String>,
    contexts: Option<Vec<Named<Context>>>,
    clusters: Option<Vec<Named<Cluster>>>,
    users: Option<Vec<Named<User>>>,
}

#[derive(Deserialize)]
struct Named<T> {
    name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    entry: Option<T>,
}

#[derive(Deserialize)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: Option<String>,
    tls_server_name: Option<String>,
    proxy_url: Option<String>,
    certificate_authority: Option<PathBuf>,
    certificate_authority_data: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    client_certificate: Option<PathBuf>,
    client_certificate_data: Option<String>,
    client_key: Option<PathBuf>,
    client_key_data: Option<String>,
}

impl Kubeconfig {
    /// Reads a kubeconfig and the files that it refers to.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let file: File = document::read(path)?;
        let invalid = |problem: String| Error::new(path, problem);
        let context = pick("context", file.contexts, file.current_context).map_err(invalid)?;
        let cluster = pick("cluster", file.clusters, context.cluster).map_err(invalid)?;
        let user = pick("user", file.users, context.user).map_err(invalid)?;
        if cluster.proxy_url.is_some_and(|url| !url.is_empty()) {
            return Err(invalid(
                "the hub cannot use proxy-url; give it a direct route to the API server".into(),
            ));
        }
        let ca = Pem::load(
            path,
            "certificate-authority",
            cluster.certificate_authority_data,
            cluster.certificate_authority,
        )?;
        Ok(Self {
            server: cluster
                .server
                .unwrap_or_default()
                .try_into()
                .map_err(invalid)?,
            tls_server_name: cluster.tls_server_name.filter(|name| !name.is_empty()),
            cluster_ca: ca.certificates("certificate-authority")?,
            certificate: Pem::load(
                path,
                "client-certificate",
                user.client_certificate_data,
                user.client_certificate,
            )?,
            key: Pem::load(path, "client-key", user.client_key_data, user.client_key)?,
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
        data: Option<String>,
        file: Option<PathBuf>,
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
        let file = file.filter(|file| !file.as_os_str().is_empty()).ok_or_else(|| {
            Error::new(kubeconfig, format!("it has no {key}; name the kubeconfig of a kubelet that has joined its cluster"))
        })?;
        let path = document::beside(kubeconfig, &file);
        let text = document::read_bytes(&path)?;
        let text = text
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&text)
            .to_vec();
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
fn pick<T>(kind: &str, entries: Option<Vec<Named<T>>>, name: Option<String>) -> Result<T, String> {
    let mut entries = entries.unwrap_or_default();
    match name.filter(|name| !name.is_empty()) {
        Some(name) => {
            let found = entries.into_iter().find(|entry| entry.name == name);
            found
                .and_then(|named| named.entry)
                .ok_or_else(|| format!("it has no {kind} {name:?}; add it, or select another"))
        }
        None if entries.len() > 1 => Err(format!(
            "it has several {kind}s and selects none; set current-context, with a cluster and a user"
        )),
        None => entries
            .pop()
            .and_then(|named| named.entry)
            .ok_or_else(|| format!("it has no {kind}; name the kubelet's kubeconfig")),
    }
}
