//! The hub's configuration file, and the kubelet's kubeconfig that it names.

mod document;
mod error;
mod gates;
pub mod kubeconfig;
pub(crate) mod proxy;
mod server;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use holdfast_files::yaml::or_default;
use holdfast_proto::names::{ADMIN_PORT, KUBELET_PORT, PEER_PORT, PODS_ADDRESS, PODS_PORT};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

pub use self::error::Error;
pub(crate) use self::gates::DEFAULT_RUN_DIR;
pub use self::gates::{CsiSettings, IpamSettings};
pub use self::server::Server;

/// Where the configuration is unless a flag says otherwise.
pub const DEFAULT_PATH: &str = "/etc/holdfast/hub.yaml";

/// The configuration file. Its paths are absolute once it is loaded.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    /// The file's format.
    #[serde(default = "first_version")]
    version: u32,
    /// The kubeconfig that the kubelet used before it had a hub.
    pub kubeconfig: PathBuf,
    /// The node's name. A certificate must agree with it.
    pub node_name: Option<String>,
    /// The API server's addresses; empty for the kubeconfig's.
    #[serde(default, deserialize_with = "or_default")]
    pub servers: Vec<Server>,
    /// The folder for all that outlives the process.
    #[serde(default = "default_state_dir")]
    pub state_dir: PathBuf,
    /// Where the hub listens.
    #[serde(default, deserialize_with = "or_default")]
    pub listen: Listen,
    /// The cache's bounds and key.
    #[serde(default, deserialize_with = "or_default")]
    pub cache: CacheSettings,
    /// How to tell that CSI drivers are ready.
    #[serde(default, deserialize_with = "or_default")]
    pub csi: CsiSettings,
    /// Where the CNI plugin finds the hub.
    #[serde(default, deserialize_with = "or_default")]
    pub ipam: IpamSettings,
    /// The container runtime's socket, if it is in none of the usual places.
    #[serde(default, deserialize_with = "socket")]
    pub runtime_socket: Option<PathBuf>,
}

/// Where the hub listens.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Listen {
    /// TLS, for the kubelet.
    #[serde(deserialize_with = "address")]
    pub kubelet: SocketAddr,
    /// TLS, for pods.
    #[serde(deserialize_with = "address_or_off")]
    pub pods: Option<SocketAddr>,
    /// Health, metrics and status.
    #[serde(deserialize_with = "address")]
    pub admin: SocketAddr,
    /// The pool's other hubs.
    #[serde(deserialize_with = "address")]
    pub peers: SocketAddr,
    /// No TLS, and the node's rights for whoever connects.
    #[serde(deserialize_with = "address_or_off")]
    pub plain_http: Option<SocketAddr>,
}

/// The cache's bounds and key.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct CacheSettings {
    /// The most that it holds, in MiB after compression.
    #[serde(rename = "maxSizeMiB")]
    pub max_size_mib: u32,
    /// A file with the secret that the cache is encrypted under.
    pub key_file: Option<PathBuf>,
}

impl Config {
    /// Reads and checks a configuration file.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let mut config: Self = document::read(path)?;
        let named = [
            ("kubeconfig", Some(&mut config.kubeconfig)),
            ("stateDir", Some(&mut config.state_dir)),
            (
                "csi.registrationDir",
                Some(&mut config.csi.registration_dir),
            ),
            ("ipam.runDir", Some(&mut config.ipam.run_dir)),
            ("cache.keyFile", config.cache.key_file.as_mut()),
            ("runtimeSocket", config.runtime_socket.as_mut()),
        ];
        for (key, named) in named {
            let Some(named) = named else { continue };
            if named.to_string_lossy().starts_with(['“', '„', '‘']) {
                let problem = format!("{key} is in curly quotes; use straight ones, or none");
                return Err(Error::new(path, problem));
            }
            *named = document::beside(path, named);
        }
        config
            .check()
            .map_err(|problem| Error::new(path, problem))?;
        Ok(config)
    }

    fn check(&self) -> Result<(), String> {
        if self.version != first_version() {
            return Err(format!(
                "version is {}, and this release reads version 1; upgrade the hub",
                self.version
            ));
        }
        if self.cache.max_size_mib == 0 {
            return Err("cache.maxSizeMiB is 0; set it to 1 or more".into());
        }
        if let Some(open) = self.listen.plain_http.filter(|at| !at.ip().is_loopback()) {
            return Err(format!(
                "listen.plainHttp is {open}, which would give the node's rights to the network; use a loopback address"
            ));
        }
        let is_local = |at: &SocketAddr| match at {
            SocketAddr::V4(at) => at.ip().is_loopback() || at.ip().is_link_local(),
            SocketAddr::V6(at) => at.ip().is_loopback() || at.ip().is_unicast_link_local(),
        };
        if let Some(routed) = self.listen.pods.filter(|at| !is_local(at)) {
            return Err(format!(
                "listen.pods is {routed}, for which no certificate is signed; use a link-local or loopback address"
            ));
        }
        Ok(())
    }
}

impl Default for Listen {
    fn default() -> Self {
        Self {
            kubelet: (Ipv4Addr::LOCALHOST, KUBELET_PORT).into(),
            pods: Some((PODS_ADDRESS, PODS_PORT).into()),
            admin: (Ipv4Addr::LOCALHOST, ADMIN_PORT).into(),
            peers: (Ipv6Addr::UNSPECIFIED, PEER_PORT).into(),
            plain_http: None,
        }
    }
}

impl Default for CacheSettings {
    fn default() -> Self {
        Self {
            max_size_mib: 128,
            key_file: None,
        }
    }
}

/// Also as the kubelet's `containerRuntimeEndpoint` has it.
fn socket<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    let text = Option::<String>::deserialize(input)?.filter(|text| !text.is_empty());
    Ok(text.map(|text| text.trim_start_matches("unix://").into()))
}

fn first_version() -> u32 {
    1
}

fn default_state_dir() -> PathBuf {
    "/var/lib/holdfast".into()
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    address_or_off(input)?
        .ok_or_else(|| D::Error::custom("this listener cannot be off; give it an address"))
}

fn address_or_off<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SocketAddr>, D::Error> {
    let text = match serde_json::Value::deserialize(input)? {
        serde_json::Value::Bool(false) => return Ok(None),
        serde_json::Value::String(text) if text == "off" => return Ok(None),
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    match text.trim().parse::<SocketAddr>() {
        Ok(address) if address.port() != 0 => Ok(Some(address)),
        _ => Err(D::Error::custom(format!(
            "{text:?} is not an IP address with a port; write it like 127.0.0.1:{KUBELET_PORT}"
        ))),
    }
}
