//! Nodes with a real kubelet, containerd, CNI, kube-proxy and CoreDNS.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use holdfast_proto::names::PODS_PORT;
use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, statfs};
use serde_json::{Value, json};

use super::node_processes::patched;
use super::{Cluster, NodeSpec, Timings, blocking};
use crate::addresses::{API_ADDRESSES, HUB_FOR_PODS};
use crate::host::{Process, Service};
use crate::{HostStatus, folder, images, tools};

const ADD_ONS: &str = include_str!("../../assets/add-ons.yaml");
pub(super) const CONTAINERD_CONFIG: &str = include_str!("../../assets/containerd.toml");
const IN_CONTAINER: &str = include_str!("../../assets/in-container.sh");
/// These two are in the add-ons too.
const CLUSTER_DNS: &str = "10.96.0.10";
const REAL_LABEL: &str = "holdfast.local/real-node";

pub(super) const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
/// On the node's disk, once containerd has the images.
const IMAGES_LOADED: &str = "images-loaded";

impl Cluster {
    /// Does what all real nodes of a testbed share, once.
    pub(super) async fn prepare_for_real_nodes(&self) -> Result<()> {
        let prepare = async || {
            let cluster = self.clone();
            blocking(move || cluster.gather_programs()).await?;
            match self.0.traits.kubeadm {
                true => self.initialize_with_kubeadm().await,
                false => self.apply(ADD_ONS).await,
            }
        };
        self.0.real_nodes.get_or_try_init(prepare).await.copied()
    }

    fn gather_programs(&self) -> Result<()> {
        check_machine()?;
        for name in ["kubelet", "kube-proxy"] {
            self.program(name, tools::kubernetes)?;
        }
        let bin = self.0.folder.bin();
        folder::write_program(&bin.join("in-container"), IN_CONTAINER)?;
        let programs = [
            ("coredns", tools::kubernetes("coredns")?),
            ("kubectl", bin.join("kubectl")),
        ];
        folder::write(&self.image_archive(), images::build(&programs)?)
    }

    fn image_archive(&self) -> PathBuf {
        self.0.folder.supervisor().join("images.tar")
    }

    /// The rest of a real node's installation, for which its containerd must be running.
    pub(super) async fn finish_real_node(&self, spec: &NodeSpec) -> Result<()> {
        let (name, disk) = (&spec.name, self.disk(&spec.name).0);
        if self.0.traits.kubeadm {
            for archive in [self.image_archive(), self.add_on_archive()] {
                self.load_images(name, &archive).await?;
            }
            return self.join_with_kubeadm(spec).await;
        }
        let server = if spec.hub {
            (HUB_FOR_PODS, PODS_PORT).into()
        } else {
            API_ADDRESSES[0]
        };
        let token = self.token("kube-system", "kube-proxy").await?;
        let kubeconfig = self.0.authority.kubeconfig(server, json!({"token": token}));
        folder::write(&disk.join("kube-proxy.kubeconfig"), kubeconfig.to_string())?;
        self.load_images(name, &self.image_archive()).await?;
        folder::write(&disk.join(IMAGES_LOADED), "")
    }

    /// Puts a registry on the hosts' `PATH`.
    pub(crate) async fn prepare_for_registry(&self) -> Result<()> {
        self.link_tool(tools::REGISTRY).await?;
        self.use_recent_containerd().await
    }

    /// Gives later real nodes a containerd that pins images.
    pub async fn use_recent_containerd(&self) -> Result<()> {
        self.link_tool(tools::RECENT_CONTAINERD).await
    }

    pub(super) async fn link_tool(&self, name: &'static str) -> Result<()> {
        let cluster = self.clone();
        blocking(move || cluster.program(name, tools::kubernetes).map(drop)).await
    }

    fn containerd_program(&self) -> Result<PathBuf> {
        let recent = self.0.folder.bin().join(tools::RECENT_CONTAINERD);
        if recent.exists() {
            Ok(recent)
        } else {
            tools::system("containerd", "containerd")
        }
    }

    /// Gives a real node [`images::SCHEDULER`].
    pub(crate) async fn load_scheduler(&self, node: &str) -> Result<()> {
        let (name, archive) = (
            "kube-scheduler",
            self.0.folder.supervisor().join("scheduler.tar"),
        );
        if !archive.exists() {
            let programs = [(name, self.0.folder.bin().join(name))];
            folder::write(&archive, blocking(move || images::build(&programs)).await?)?;
        }
        self.load_images(node, &archive).await
    }

    async fn load_images(&self, name: &str, archive: &Path) -> Result<()> {
        let disk = self.disk(name).0;
        self.until_started(
            name,
            &format!("containerd on {name} to load the images"),
            || async {
                let mut import = self.command(name, "ctr");
                import.args([
                    "--namespace",
                    "k8s.io",
                    "images",
                    "import",
                    "--snapshotter",
                    snapshotter(&disk)?,
                ]);
                let output = import.arg(archive).output().await?;
                ensure!(
                    output.status.success(),
                    "{}",
                    String::from_utf8_lossy(&output.stderr).trim()
                );
                Ok(Some(()))
            },
        )
        .await
    }

    pub(super) fn real_services(
        &self,
        spec: &NodeSpec,
        host: &HostStatus,
    ) -> Result<[(Process, Service); 3]> {
        let (disk, bin) = (self.disk(&spec.name), self.0.folder.bin());
        let kubeconfig = disk.kubeconfig_in_use(spec);
        let disk = disk.0;
        folder::write(
            &disk.join("kubelet.yaml"),
            self.kubelet_config(spec).to_string(),
        )?;
        let kubelet = Service::new(bin.join("kubelet"))
            .file("config", disk.join("kubelet.yaml"))
            .file("kubeconfig", &kubeconfig)
            .flag("node-ip", host.lan_address)
            .flag("node-labels", format!("{REAL_LABEL}=true"))
            .after(kubeconfig)
            .after(CONTAINERD_SOCKET)
            .after(disk.join(IMAGES_LOADED));
        let kube_proxy = Service::new(bin.join("kube-proxy"))
            .file("kubeconfig", disk.join("kube-proxy.kubeconfig"))
            .flag("proxy-mode", "nftables")
            // Replies between pods on one bridge would otherwise need br_netfilter.
            .flag("masquerade-all", true)
            .flag("conntrack-max-per-core", 0)
            .flag("oom-score-adj", 0)
            .after(disk.join(IMAGES_LOADED));
        let ipam = self.program_on(&spec.name, "holdfast-ipam")?;
        Ok([
            (
                Process::Containerd,
                containerd(self.containerd_program()?, &disk, spec, host, &ipam)?,
            ),
            (Process::Kubelet, kubelet),
            (Process::KubeProxy, kube_proxy),
        ])
    }

    fn kubelet_config(&self, spec: &NodeSpec) -> Value {
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": format!("unix://{CONTAINERD_SOCKET}"),
            "clusterDNS": [CLUSTER_DNS],
            "clusterDomain": "cluster.local",
            "authentication": {
                "x509": {"clientCAFile": self.0.authority.certificate_file()},
                "webhook": {"enabled": false},
            },
            "authorization": {"mode": "AlwaysAllow"},
            // The rest keeps the kubelet from managing, or judging, a machine that it only visits.
            "cgroupDriver": "cgroupfs",
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            "makeIPTablesUtilChains": false,
            "oomScoreAdj": 0,
            "resolvConf": "",
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        });
        let config = patched(config, &visitor_settings(self.timings()));
        patched(config, &spec.kubelet_config)
    }
}

/// What every real kubelet needs on a machine whose disk, swap and cgroups are not its own.
pub(super) fn visitor_settings(timings: Timings) -> Value {
    json!({
        "nodeLeaseDurationSeconds": timings.lease_duration().as_secs(),
        "syncFrequency": if timings == Timings::Compressed { "5s" } else { "1m" },
        "evictionHard": {"memory.available": "0%"},
        "failCgroupV1": false,
        "failSwapOn": false,
        "imageGCHighThresholdPercent": 100,
    })
}

pub(super) fn pod_network(spec: &NodeSpec, host: &HostStatus) -> Value {
    let bridge = json!({
        "type": "bridge",
        "bridge": "cni0",
        "isDefaultGateway": true,
        "hairpinMode": true,
        "ipam": {"type": "host-local", "subnet": host.pod_cidr},
    });
    json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [patched(bridge, &spec.cni_config)]})
}

/// Says what this machine lacks for real nodes.
pub(crate) fn check_machine() -> Result<()> {
    ensure!(
        nix::unistd::geteuid().is_root(),
        "real nodes need root; run this with sudo, or use light nodes"
    );
    for (program, package) in [
        ("containerd", "containerd"),
        ("ctr", "containerd"),
        ("runc", "runc"),
        ("nft", "nftables"),
        ("busybox", "busybox-static"),
    ] {
        tools::system(program, package)?;
    }
    tools::cni_plugins().map(drop)
}

fn containerd(
    program: PathBuf,
    disk: &Path,
    spec: &NodeSpec,
    host: &HostStatus,
    ipam: &Path,
) -> Result<Service> {
    let plugins = disk.join("var/lib/cni/bin");
    folder::make_private(&plugins)?;
    for plugin in fs::read_dir(tools::cni_plugins()?)?.flatten() {
        let link = plugins.join(plugin.file_name());
        if !link.exists() {
            std::os::unix::fs::symlink(plugin.path(), link)?;
        }
    }
    let own_plugin = plugins.join("holdfast-ipam");
    if !own_plugin.exists() {
        std::os::unix::fs::symlink(ipam, own_plugin)?;
    }
    folder::write(
        &disk.join("var/lib/cni/net.d/10-pods.conflist"),
        pod_network(spec, host).to_string(),
    )?;
    let config = disk.join("containerd.toml");
    folder::write(
        &config,
        CONTAINERD_CONFIG.replace("SNAPSHOTTER", snapshotter(disk)?),
    )?;
    Ok(Service::new(program).file("config", config))
}

/// Overlays do not stack on an overlay, which is what a container's root is.
pub(super) fn snapshotter(disk: &Path) -> Result<&'static str> {
    Ok(
        if statfs(disk)?.filesystem_type() == OVERLAYFS_SUPER_MAGIC {
            "native"
        } else {
            "overlayfs"
        },
    )
}
