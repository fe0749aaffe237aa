//! What is on an edge host's disk, and what starts when it boots.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cluster, Kubelet, Login, NodeSpec};
use crate::addresses::API_ADDRESSES;
use crate::folder::{self, Folder};
use crate::host::{Process, Service};
use crate::pki::{YEAR, user_in_file};
use crate::{HostStatus, tools};

/// All that it takes to boot a node again, from any process.
#[derive(Serialize, Deserialize)]
pub(super) struct NodeRecord {
    pub spec: NodeSpec,
    pub clock_offset_seconds: i64,
    /// How much further ahead its hub's clock is.
    #[serde(default)]
    pub aged_seconds: i64,
}

impl NodeRecord {
    /// The variables that give its hub the right wrong clock.
    pub(super) fn hub_clock(&self) -> Result<Vec<(String, String)>> {
        wrong_clock(self.clock_offset_seconds + self.aged_seconds)
    }
}

fn wrong_clock(offset_seconds: i64) -> Result<Vec<(String, String)>> {
    if offset_seconds == 0 {
        return Ok(Vec::new());
    }
    let variables = [
        ("LD_PRELOAD", tools::libfaketime()?.display().to_string()),
        ("FAKETIME", format!("{offset_seconds:+}")),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".to_owned()),
    ];
    Ok(variables
        .map(|(name, value)| (name.to_owned(), value))
        .into())
}

pub(super) struct NodeDisk(pub PathBuf);

impl NodeDisk {
    pub(super) fn of(folder: &Folder, node: &str) -> Self {
        Self(folder.host(node))
    }

    pub(super) fn load(&self) -> Result<NodeRecord> {
        let name = self.0.file_name().unwrap_or_default();
        let record = holdfast_files::read(&self.0.join("node.json"), 1)
            .with_context(|| format!("there is no node named {name:?}"))?;
        Ok(serde_json::from_slice(&record)?)
    }

    pub(super) fn save(&self, record: &NodeRecord) -> Result<()> {
        folder::write(&self.0.join("node.json"), serde_json::to_vec(record)?)
    }

    /// Where a file is on a machine that kubeadm joined, or else on any other node.
    fn file(&self, on_machine: &str, otherwise: &str) -> PathBuf {
        self.0.join(if self.is_machine() {
            on_machine
        } else {
            otherwise
        })
    }

    fn is_machine(&self) -> bool {
        self.0.join("machine").exists()
    }

    pub(super) fn credentials(&self) -> PathBuf {
        (self.file("var/lib/kubelet/pki", "")).join("kubelet-client-current.pem")
    }

    fn kubeconfig(&self) -> PathBuf {
        self.file("machine/etc/kubernetes/kubelet.conf", "kubelet.kubeconfig")
    }

    fn hub_state(&self) -> PathBuf {
        self.file("var/lib/holdfast", "hub")
    }

    /// [`Self::kubeconfig_in_use`], by the path that the node itself has for it.
    pub(super) fn kubeconfig_on_node(&self, spec: &NodeSpec) -> PathBuf {
        match (self.is_machine(), spec.hub) {
            (true, false) => "/etc/kubernetes/kubelet.conf".into(),
            _ => self.kubeconfig_in_use(spec),
        }
    }

    pub(super) fn kubeconfig_in_use(&self, spec: &NodeSpec) -> PathBuf {
        if spec.hub {
            self.hub_state().join("kubelet.kubeconfig")
        } else {
            self.kubeconfig()
        }
    }
}

impl Cluster {
    /// The `stateDir` of a node's hub.
    pub fn hub_state_dir(&self, node: &str) -> PathBuf {
        self.disk(node).hub_state()
    }

    /// The kubelet's original kubeconfig, which leads straight to the API server.
    pub fn kubelet_kubeconfig(&self, node: &str) -> PathBuf {
        self.disk(node).kubeconfig()
    }

    pub(crate) fn disk_path(&self, node: &str) -> PathBuf {
        self.disk(node).0
    }

    /// The file with the kubelet's certificate and key.
    pub(crate) fn kubelet_credentials(&self, node: &str) -> PathBuf {
        self.disk(node).credentials()
    }

    pub(super) fn disk(&self, node: &str) -> NodeDisk {
        NodeDisk::of(&self.0.folder, node)
    }

    /// Writes a new node's disk.
    pub(super) fn install(&self, spec: &NodeSpec, host: &HostStatus) -> Result<()> {
        let disk = self.disk(&spec.name);
        if self.0.traits.kubeadm && spec.kubelet == Kubelet::Real {
            self.install_machine(spec, host)?;
        } else {
            let user = if self.0.traits.login == Login::Certificate {
                self.rotate_kubelet_certificate(&spec.name, YEAR)?;
                user_in_file(&disk.credentials())
            } else {
                self.kubelet_user(&spec.name, &disk.0, &disk.0)?
            };
            let kubeconfig = self.0.authority.kubeconfig(API_ADDRESSES[0], user);
            folder::write(&disk.kubeconfig(), kubeconfig.to_string())?;
        }
        disk.save(&NodeRecord {
            spec: spec.clone(),
            clock_offset_seconds: 0,
            aged_seconds: 0,
        })
    }

    /// How to run each of a node's processes, given its record and its present address.
    pub(super) async fn services(&self, node: &str) -> Result<Vec<(Process, Service)>> {
        let host = self.host(node).await?;
        let disk = self.disk(node);
        let record = disk.load()?;
        if disk.is_machine() {
            self.configure_units(&record, &host)?;
            let units = [Process::Hub, Process::Kubelet];
            return Ok(units.map(|unit| (unit, Service::default())).into());
        }
        let spec = record.spec.clone();
        let mut services = Vec::new();
        if spec.hub {
            services.push((Process::Hub, self.hub(&spec)?));
        }
        let kubeconfig = disk.kubeconfig_in_use(&spec);
        match spec.kubelet {
            Kubelet::None => {}
            Kubelet::Real => services.extend(self.real_services(&spec, &host)?),
            Kubelet::Light => {
                let kubelet = Service::new(self.0.folder.bin().join("holdfast-testbed"))
                    .arguments(["light-kubelet"])
                    .file("kubeconfig", &kubeconfig)
                    .flag("node-name", node)
                    .flag("node-ip", host.lan_address)
                    .flag("pod-cidr", host.pod_cidr)
                    .flag(
                        "lease-duration-seconds",
                        self.timings().lease_duration().as_secs(),
                    )
                    .after(kubeconfig);
                services.push((Process::Kubelet, kubelet));
            }
        }
        for (process, service) in &mut services {
            service.environment.extend(match process {
                Process::Hub => record.hub_clock()?,
                _ => wrong_clock(record.clock_offset_seconds)?,
            });
        }
        Ok(services)
    }

    fn hub(&self, spec: &NodeSpec) -> Result<Service> {
        let disk = self.disk(&spec.name);
        let config = json!({"kubeconfig": disk.kubeconfig(), "stateDir": disk.hub_state()});
        let config = patched(config, &spec.hub_config);
        let path = disk.0.join("hub.yaml");
        folder::write(&path, serde_json::to_vec_pretty(&config)?)?;
        Ok(Service::new(self.program_on(&spec.name, "holdfast-hub")?)
            .arguments(["run"])
            .file("config", path))
    }
}

/// Applies a JSON merge patch, where null stands for none.
pub(super) fn patched(mut config: Value, patch: &Value) -> Value {
    if !patch.is_null() {
        json_patch::merge(&mut config, patch);
    }
    config
}
