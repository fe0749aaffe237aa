//! Credentials, API clients and commands on hosts.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use holdfast_proto::names::{NODE_USER_PREFIX, NODES_GROUP, PODS_PORT};
use kube::Client;
use kube::config::{Config, KubeConfigOptions};
use serde_json::{Value, json};

use super::Cluster;
use super::control_plane::ADMIN;
use super::node_processes::NodeDisk;
use crate::addresses::{API_ADDRESSES, API_PORT, CLOUD, HUB_FOR_PODS, loopback};
use crate::folder::Folder;
use crate::pki::{Credentials, YEAR, user_in_file};
use crate::tools;

impl Cluster {
    /// The certificate of the cluster's CA.
    pub fn ca_pem(&self) -> &str {
        self.0.authority.certificate_pem()
    }

    /// A client certificate for any user, in up to two groups, that expires after `validity`.
    pub fn credentials(
        &self,
        user: &str,
        groups: &[&str],
        validity: Duration,
    ) -> Result<Credentials> {
        self.0.client_authority.client(user, groups, validity)
    }

    /// A client certificate such as a node's kubelet has.
    pub fn node_credentials(&self, node: &str, validity: Duration) -> Result<Credentials> {
        self.credentials(
            &format!("{NODE_USER_PREFIX}{node}"),
            &[NODES_GROUP],
            validity,
        )
    }

    /// Replaces the kubelet's certificate on its disk, as its own rotation does.
    pub fn rotate_kubelet_certificate(
        &self,
        node: &str,
        validity: Duration,
    ) -> Result<Credentials> {
        let credentials = self.node_credentials(node, validity)?;
        credentials.save(&self.disk(node).credentials())?;
        Ok(credentials)
    }

    /// A new token of an existing ServiceAccount.
    pub async fn token(&self, namespace: &str, service_account: &str) -> Result<String> {
        let path =
            format!("/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token");
        let body = json!({"spec": {"expirationSeconds": YEAR.as_secs()}});
        let request =
            http::Request::post(path).header(http::header::CONTENT_TYPE, "application/json");
        let answer: Value = self
            .client()
            .await?
            .request(request.body(body.to_string().into())?)
            .await
            .with_context(|| format!("cannot get a token for {namespace}/{service_account}"))?;
        Ok(answer["status"]["token"]
            .as_str()
            .context("the API server sent no token")?
            .to_owned())
    }

    /// The administrator's client, which no fault of an uplink touches. Like every `kube::Client`,
    /// it works for as long as the runtime that made it.
    pub async fn client(&self) -> Result<Client> {
        self.client_for(user_in_file(&self.pki_file(&format!("{ADMIN}.pem"))))
            .await
    }

    /// A client of the API server that presents a certificate.
    pub async fn client_as(&self, credentials: &Credentials) -> Result<Client> {
        self.client_for(json!({
            "client-certificate-data": BASE64_STANDARD.encode(&credentials.certificate_pem),
            "client-key-data": BASE64_STANDARD.encode(&credentials.key_pem),
        }))
        .await
    }

    /// A client of the API server that presents a bearer token.
    pub async fn client_with_token(&self, token: &str) -> Result<Client> {
        self.client_for(json!({"token": token})).await
    }

    /// An anonymous client that goes over a host's uplink, and repeats no request.
    pub(crate) async fn client_from(&self, host: &str) -> Result<Client> {
        let api = self.forward(host, API_ADDRESSES[0]).await?;
        let mut config = self.config(&api, json!({})).await?;
        config.default_retry = false;
        Ok(Client::try_from(config)?)
    }

    /// A client that reaches the API as a pod on `host` does, and repeats no request.
    pub(crate) async fn pod_client(&self, host: &str, token: &str) -> Result<Client> {
        let hub = self.forward(host, (HUB_FOR_PODS, PODS_PORT).into()).await?;
        let mut config = self.config(&hub, json!({"token": token})).await?;
        (config.default_retry, config.tls_server_name) = (false, Some(HUB_FOR_PODS.to_string()));
        Ok(Client::try_from(config)?)
    }

    async fn client_for(&self, user: Value) -> Result<Client> {
        let api = match self.0.api.get() {
            Some(api) => api,
            None => {
                let forwarded = self.forward(CLOUD, loopback(API_PORT)).await?;
                self.0.api.get_or_init(|| forwarded)
            }
        };
        Ok(Client::try_from(self.config(api, user).await?)?)
    }

    async fn config(&self, api: &SocketAddr, user: Value) -> Result<Config> {
        let kubeconfig = serde_json::from_value(self.0.authority.kubeconfig(api, user))?;
        let mut config =
            Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        Ok(config)
    }

    /// A command that runs `program` on `host`, as `holdfast-testbed exec` does. It is killed when
    /// its `Child` is dropped, and when the host loses power.
    pub fn command(&self, host: &str, program: impl AsRef<OsStr>) -> tokio::process::Command {
        let mut command =
            tokio::process::Command::new(self.0.folder.bin().join("holdfast-testbed"));
        command
            .arg("exec")
            .arg("--dir")
            .arg(self.dir())
            .args([host, "--"])
            .arg(program)
            .kill_on_drop(true);
        command
    }
}

/// The variables that a user's command gets on a host.
pub(crate) fn host_environment(
    folder: &Folder,
    host: &str,
) -> Result<Vec<(&'static str, OsString)>> {
    let kubeconfig = match host {
        CLOUD => folder.pki().join(format!("{ADMIN}.kubeconfig")),
        _ => {
            let disk = NodeDisk::of(folder, host);
            disk.kubeconfig_on_node(&disk.load()?.spec)
        }
    };
    let mut path = folder.bin().into_os_string();
    if folder.is_machine(host) {
        // The hub that its package installed.
        path = ["/usr/bin:".into(), path].into_iter().collect();
    }
    if let Some(holdfast) = std::env::current_exe()?.parent() {
        path.extend([OsStr::new(":"), holdfast.as_os_str()]);
    }
    path.extend([OsStr::new(":"), &tools::system_path()]);
    Ok(vec![
        ("KUBECONFIG", kubeconfig.into()),
        ("PATH", path),
        ("RELEASE", folder.packages().into()),
        // All testbeds have the same addresses, so kubectl must not share what it learns of them.
        ("KUBECACHEDIR", "/run/kubectl".into()),
        ("NO_PROXY", "*".into()),
        ("no_proxy", "*".into()),
    ])
}
