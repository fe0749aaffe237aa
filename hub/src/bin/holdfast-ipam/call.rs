//! A CNI call: the network configuration and the environment, checked and parsed.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use holdfast_core::ipam::{Attachment, Pod};
use holdfast_hub::ipam::protocol::{DEFAULT_RUN_DIR, Request};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::failure::{Code, Failure};

/// The versions of the specification, oldest first.
pub const VERSIONS: [&str; 5] = ["0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"];
const IPAM_KEYS: [&str; 6] = [
    "type",
    "runDir",
    "routes",
    "dns",
    "hostRoutes",
    "hubAddress",
];

/// Looks up an environment variable that is set and not empty.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    pub cni_version: String,
    name: String,
    /// The plugin that calls this one.
    #[serde(default, rename = "type")]
    pub plugin: String,
    pub ipam: Ipam,
    runtime_config: Option<RuntimeConfig>,
    pub prev_result: Option<Value>,
    /// Some runtimes send `null` for none.
    #[serde(rename = "cni.dev/valid-attachments")]
    valid_attachments: Option<Vec<ValidAttachment>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ipam {
    #[serde(default = "default_run_dir")]
    pub run_dir: PathBuf,
    #[serde(default)]
    pub routes: Vec<Route>,
    #[serde(default)]
    pub dns: Map<String, Value>,
    /// What a pod reaches by way of its host, under a plugin that would keep the two apart.
    #[serde(default)]
    pub host_routes: Vec<IpNet>,
    #[serde(default = "default_hub_address")]
    pub hub_address: Ipv4Addr,
}

#[derive(Deserialize)]
struct RuntimeConfig {
    ips: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Route {
    pub dst: IpNet,
    #[serde(skip_serializing_if = "Option::is_none")]
    gw: Option<IpAddr>,
    #[serde(flatten)]
    attributes: Map<String, Value>,
}

#[derive(Deserialize)]
struct ValidAttachment {
    #[serde(rename = "containerID")]
    container: String,
    ifname: String,
}

fn default_run_dir() -> PathBuf {
    DEFAULT_RUN_DIR.into()
}

fn default_hub_address() -> Ipv4Addr {
    holdfast_proto::names::PODS_ADDRESS
}

impl Network {
    pub fn parse(document: Value) -> Result<Self, Failure> {
        let version = &document["cniVersion"];
        if !VERSIONS.iter().any(|known| version == known) {
            let known = VERSIONS.join(", ");
            let message = format!("cniVersion is {version}; use one of {known}");
            return Err(Code::IncompatibleVersion.because(message));
        }
        let mut fields = document["ipam"].as_object().into_iter().flatten();
        if let Some((key, value)) = fields.find(|(key, _)| !IPAM_KEYS.contains(&key.as_str())) {
            return Err(Code::UnsupportedField.because(format!(
                "ipam.{key}: {value} is not supported; ranges are set on the NodePool, and the keys here are {}",
                IPAM_KEYS.join(", ")
            )));
        }
        let invalid = |cause| format!("the network configuration is invalid: {cause}");
        let network = Self::deserialize(&document)
            .map_err(|cause| Code::InvalidConfiguration.because(invalid(cause.to_string())))?;
        if !is_identifier(&network.name) {
            let cause = "name must be letters, digits, '_', '.' and '-'".to_owned();
            return Err(Code::InvalidConfiguration.because(invalid(cause)));
        }
        Ok(network)
    }

    pub fn request(&self, command: &str, variable: Environment) -> Result<Request, Failure> {
        Ok(match command {
            "ADD" => {
                if let Some(address) = arguments(variable).get("IP") {
                    return Err(Code::Environment.because(format!(
                        "CNI_ARGS asks for IP={address}, which this plugin does not read; use runtimeConfig.ips"
                    )));
                }
                let (attachment, pod) = (self.attachment(variable)?, pod(variable));
                let (netns, wanted) = (required(variable, "CNI_NETNS", |_| true)?, self.wanted()?);
                match wanted.is_empty() {
                    true => Request::Add {
                        attachment,
                        pod,
                        netns,
                    },
                    false => Request::AddAt {
                        attachment,
                        pod,
                        netns,
                        wanted,
                    },
                }
            }
            "DEL" => Request::Delete(self.attachment(variable)?, pod(variable)),
            "CHECK" if self.cni_version.starts_with("0.3.") => {
                return Err(Code::IncompatibleVersion.because("CHECK needs cniVersion 0.4.0"));
            }
            "CHECK" => Request::Check(self.attachment(variable)?),
            "GC" | "STATUS" if self.cni_version != "1.1.0" => {
                let message = format!("{command} needs cniVersion 1.1.0");
                return Err(Code::IncompatibleVersion.because(message));
            }
            "GC" => {
                let valid = self
                    .valid_attachments
                    .iter()
                    .flatten()
                    .map(|it| Attachment {
                        network: self.name.clone(),
                        container: it.container.clone(),
                        interface: it.ifname.clone(),
                    });
                Request::CollectGarbage(self.name.clone(), valid.collect())
            }
            "STATUS" => Request::Status,
            _ => {
                return Err(Code::Environment.because(format!(
                    "CNI_COMMAND is {command:?}; use ADD, DEL, CHECK, GC, STATUS or VERSION"
                )));
            }
        })
    }

    /// A prefix length is the range's, whatever the pod says.
    fn wanted(&self) -> Result<Vec<IpAddr>, Failure> {
        let mut wanted = Vec::<IpAddr>::new();
        for text in self
            .runtime_config
            .iter()
            .flat_map(|it| it.ips.iter().flatten())
        {
            let invalid = |why| {
                Code::InvalidConfiguration.because(format!("runtimeConfig.ips: {text:?} {why}"))
            };
            let address = text
                .trim()
                .parse()
                .or_else(|_| text.trim().parse().map(|it: IpNet| it.addr()));
            let address: IpAddr = address.map_err(|_| invalid("is not an IP address"))?;
            if wanted
                .iter()
                .any(|other| other.is_ipv4() == address.is_ipv4())
            {
                return Err(invalid(
                    "is the second of its family; a pod gets one of each",
                ));
            }
            wanted.push(address);
        }
        Ok(wanted)
    }

    fn attachment(&self, variable: Environment) -> Result<Attachment, Failure> {
        let forbidden = |c: char| c == '/' || c == ':' || c.is_whitespace();
        let is_interface = |name: &str| name.len() < 16 && !name.contains(forbidden);
        Ok(Attachment {
            network: self.name.clone(),
            container: required(variable, "CNI_CONTAINERID", is_identifier)?,
            interface: required(variable, "CNI_IFNAME", is_interface)?,
        })
    }
}

fn required(
    variable: Environment,
    name: &str,
    valid: impl Fn(&str) -> bool,
) -> Result<String, Failure> {
    match variable(name) {
        Some(value) if valid(&value) => Ok(value),
        Some(value) => Err(Code::Environment.because(format!("{name} cannot be {value:?}"))),
        None => Err(Code::Environment.because(format!("{name} is not set"))),
    }
}

fn is_identifier(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.len() <= 256
        && text.chars().all(allowed)
}

fn arguments(variable: Environment) -> BTreeMap<String, String> {
    let text = variable("CNI_ARGS").unwrap_or_default();
    let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

/// The hub puts these names into requests, so anything that Kubernetes would not allow names no pod.
fn pod(variable: Environment) -> Option<Pod> {
    let mut arguments = arguments(variable);
    let mut take = |key| arguments.remove(key).filter(|it| is_identifier(it));
    Some(Pod {
        namespace: take("K8S_POD_NAMESPACE")?,
        name: take("K8S_POD_NAME")?,
        uid: take("K8S_POD_UID"),
    })
}
