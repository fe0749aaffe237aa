//! Reads the kubelet's original kubeconfig, and renders the one that leads it to the hub.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::config::{AuthInfo, ExecConfig, NamedAuthInfo, NamedCluster};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;

use super::proxy::Proxy;
use super::{Error, Server, document};

/// What the current context of a kubeconfig says.
pub struct Kubeconfig {
    /// The API server.
    pub server: Server,
    /// The name to expect in the server's certificate, if not its host's.
    pub tls_server_name: Option<String>,
    /// The authorities that the server's certificate must chain to.
    pub cluster_ca: Vec<CertificateDer<'static>>,
    pub(crate) login: Login,
    pub(crate) proxy: Proxy,
}

/// How the kubelet proves itself to the API server.
pub(crate) enum Login {
    Certificate { certificate: Pem, key: Pem },
    Token(SecretString),
    Plugin(Plugin),
}

/// A program that prints a credential.
pub(crate) struct Plugin {
    pub(crate) command: PathBuf,
    pub(crate) arguments: Vec<String>,
    pub(crate) environment: Vec<(String, String)>,
    pub(crate) api_version: String,
    pub(crate) wants_cluster: bool,
}

/// PEM text that is embedded in a kubeconfig or referenced by it.
pub(crate) struct Pem {
    pub(crate) text: Vec<u8>,
    /// The file that holds the text.
    pub(crate) path: PathBuf,
    pub(crate) embedded: bool,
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
        Self::load_in(path, |name| std::env::var(name).ok())
    }

    /// The same, for a process whose environment `variable` looks up.
    pub(crate) fn load_in(
        path: &Path,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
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
            proxy: Proxy::choose(cluster.proxy_url, variable).map_err(invalid)?,
            login: Login::of(path, user)?,
        })
    }

    /// The same credentials, for the hub at `listener`. Files stay references, so that the kubelet
    /// goes on rotating them. A token stays with the hub, and the kubelet gets `local_login`.
    pub(crate) fn through_hub(
        &self,
        listener: SocketAddr,
        listener_ca: &str,
        local_login: &str,
    ) -> String {
        let embed = |key: &str, text: &[u8]| (format!("{key}-data"), STANDARD.encode(text).into());
        let keys = ["client-certificate", "client-key"];
        let user = serde_json::Map::from_iter(match &self.login {
            Login::Certificate { certificate, key } => [(keys[0], certificate), (keys[1], key)]
                .map(|(key, pem)| match pem.embedded {
                    true => embed(key, &pem.text),
                    false => (key.to_owned(), pem.path.to_string_lossy().into()),
                }),
            Login::Token(_) | Login::Plugin(_) => {
                keys.map(|key| embed(key, local_login.as_bytes()))
            }
        });
        for_listener(listener, listener_ca, "holdfast", "kubelet", &user.into())
    }
}

/// A kubeconfig that leads `user` to one of the hub's own listeners, in the context `context`.
pub(crate) fn for_listener(
    mut listener: SocketAddr,
    listener_ca: &str,
    context: &str,
    user: &str,
    login: &serde_json::Value,
) -> String {
    if listener.ip().is_unspecified() {
        listener.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": context, "cluster": {
            "server": format!("https://{listener}"),
            "certificate-authority-data": STANDARD.encode(listener_ca),
        }}],
        "users": [{"name": user, "user": login}],
        "contexts": [{"name": context, "context": {"cluster": context, "user": user}}],
        "current-context": context,
    });
    format!("{config:#}\n")
}

impl Login {
    /// A certificate comes first, as it does at the API server.
    fn of(path: &Path, user: AuthInfo) -> Result<Self, Error> {
        let is_set = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
        if !is_set(&user.client_certificate) && !is_set(&user.client_certificate_data) {
            if let Some(file) = user.token_file.filter(|file| !file.is_empty()) {
                let token = document::read_bytes(&document::beside(path, Path::new(&file)))?;
                return Ok(Self::Token(holdfast_files::decode(&token).trim().into()));
            }
            if let Some(token) = user.token.filter(|it| !it.expose_secret().is_empty()) {
                return Ok(Self::Token(token));
            }
            if let Some(exec) = user.exec {
                return Plugin::of(path, exec).map(Self::Plugin);
            }
            if user.auth_provider.is_some() || is_set(&user.username) {
                let problem = "the hub cannot log in by auth-provider or password; give the kubelet a certificate, a token or an exec plugin";
                return Err(Error::new(path, problem));
            }
        }
        let (data, file) = (user.client_certificate_data, user.client_certificate);
        let key_data = user
            .client_key_data
            .as_ref()
            .map(ExposeSecret::expose_secret);
        Ok(Self::Certificate {
            certificate: Pem::load(path, "client-certificate", data.as_deref(), file)?,
            key: Pem::load(path, "client-key", key_data, user.client_key)?,
        })
    }
}

impl Plugin {
    fn of(path: &Path, exec: ExecConfig) -> Result<Self, Error> {
        let command = exec.command.filter(|command| !command.is_empty());
        let command = command.ok_or_else(|| Error::new(path, "exec has no command; name one"))?;
        let variable =
            |mut it: std::collections::HashMap<_, _>| it.remove("name").zip(it.remove("value"));
        Ok(Self {
            // A bare name is looked up on PATH.
            command: match command.contains('/') {
                true => document::beside(path, Path::new(&command)),
                false => command.into(),
            },
            arguments: exec.args.unwrap_or_default(),
            environment: exec
                .env
                .into_iter()
                .flatten()
                .filter_map(variable)
                .collect(),
            api_version: exec.api_version.unwrap_or_default(),
            wants_cluster: exec.provide_cluster_info,
        })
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
