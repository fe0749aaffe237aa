//! Real nodes that boot systemd, join with `kubeadm join`, and get their hub as the manual says.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use holdfast_proto::names::SITE_DNS;
use include_dir::{Dir, include_dir};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::kubeadm::BOOTSTRAP_TOKEN;
use super::node_processes::{NodeRecord, patched};
use super::real_nodes::{CONTAINERD_CONFIG, pod_network, snapshotter};
use super::{Cluster, Login, NodeSpec, START_TIMEOUT};
use crate::addresses::{self, API_ADDRESSES};
use crate::host::{Process, unit_of};
use crate::tools::{self, output_of};
use crate::{CLOUD, HostStatus, folder, wait};

static UNITS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets/units");
static DEPLOY: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../deploy");
const PACKAGE_HUB: &str = include_str!("../../../scripts/package-hub.sh");
const INSTALL_MANUAL: &str = include_str!("../../../docs/install-edge.md");

const JOURNAL: &str = "[Journal]\nStorage=persistent\nReadKMsg=no\nAudit=\nRateLimitBurst=0\n";
const SYSTEMD_CGROUPS: &str = r#"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true}
"#;

impl Cluster {
    fn packages(&self) -> PathBuf {
        self.0.folder.packages()
    }

    /// Builds the hub's packages, with the script that builds a release's.
    pub(super) fn package_hub(&self) -> Result<()> {
        let (root, programs) = (self.packages().join("source"), self.0.folder.bin());
        folder::make_private(&root.join("deploy"))?;
        DEPLOY.extract(root.join("deploy"))?;
        folder::write(&root.join("docs/install-edge.md"), INSTALL_MANUAL)?;
        let script = root.join("scripts/package-hub.sh");
        folder::write(&script, PACKAGE_HUB)?;
        for name in ["holdfast-hub", "holdfast-ipam", "kubectl-holdfast"] {
            self.program(name, tools::holdfast)?;
        }
        let mut package = Command::new("sh");
        package.arg(script).arg(programs).arg(self.packages());
        package.envs([("DPKG_DEB_COMPRESSOR_TYPE", "none"), ("GZIP", "-1")]);
        output_of(&mut package).map(drop)
    }

    /// Writes the disk of a machine that has its packages, and has not joined yet.
    pub(super) fn install_machine(&self, spec: &NodeSpec, host: &HostStatus) -> Result<()> {
        let disk = self.disk(&spec.name).0;
        ensure!(
            snapshotter(&disk)? == "overlayfs",
            "a kubeadm node's disk cannot be on an overlay; choose another folder, or set TMPDIR"
        );
        let (seed, units) = (disk.join("machine/seed"), disk.join("machine/units"));
        fs::create_dir_all(&units)?;
        UNITS.extract(&units)?;
        // Without its CNI section, which names the folders of the other real nodes.
        let (containerd, _) = (CONTAINERD_CONFIG.rsplit_once("\n[plugins."))
            .context("containerd's configuration has no sections")?;
        let containerd = containerd.replace("SNAPSHOTTER", "overlayfs") + SYSTEMD_CGROUPS;
        let mut kubelet = patched(json!({}), &spec.kubelet_config);
        if self.0.traits.login != Login::Certificate {
            kubelet["rotateCertificates"] = json!(false);
        }
        let files = [
            ("containerd/config.toml", containerd),
            (
                "cni/net.d/10-pods.conflist",
                pod_network(spec, host).to_string(),
            ),
            (
                "resolv.conf",
                format!("nameserver {}\n", addresses::uplink(0)),
            ),
            ("systemd/journald.conf", JOURNAL.to_owned()),
            (
                "kubeadm/kubeletconfiguration+merge.json",
                kubelet.to_string(),
            ),
        ];
        for (path, content) in files {
            write_public(&seed.join("etc").join(path), content)?;
        }
        fs::create_dir_all(seed.join("etc/kubernetes/manifests"))?;
        let plugins = seed.join("opt/cni/bin");
        fs::create_dir_all(&plugins)?;
        let own = fs::read_dir(tools::cni_plugins()?)?.flatten();
        for plugin in own.filter(|plugin| !plugin.path().starts_with("/opt")) {
            std::os::unix::fs::symlink(plugin.path(), plugins.join(plugin.file_name()))?;
        }
        let logs = disk.join("var/log/testbed");
        fs::create_dir_all(&logs)?;
        for process in [Process::Hub, Process::Kubelet, Process::Containerd] {
            let (log, unit) = (self.log(&spec.name, process), unit_of(process));
            folder::append(&log)?;
            std::os::unix::fs::symlink(log, logs.join(unit.unwrap_or_default()))?;
        }
        Ok(())
    }

    /// Tells a machine's units its address, and its hub's clock.
    pub(super) fn configure_units(&self, record: &NodeRecord, host: &HostStatus) -> Result<()> {
        let units = self.disk(&record.spec.name).0.join("machine/units");
        let address = format!("KUBELET_EXTRA_ARGS=--node-ip={}", host.lan_address);
        let clock = record.hub_clock()?.into_iter();
        let clock = clock.map(|(name, value)| format!("{name}={value}"));
        for (unit, variables) in [
            ("kubelet", vec![address]),
            ("holdfast-hub", clock.collect()),
        ] {
            let lines = variables.iter().map(|it| format!("Environment={it}\n"));
            let text = format!("[Service]\n{}", String::from_iter(lines));
            write_public(
                &units.join(format!("{unit}.service.d/20-testbed.conf")),
                text,
            )?;
        }
        Ok(())
    }

    pub(super) async fn join_with_kubeadm(&self, spec: &NodeSpec) -> Result<()> {
        let name = &spec.name;
        let join = format!(
            "kubeadm join {} --token {BOOTSTRAP_TOKEN} --discovery-token-ca-cert-hash sha256:{} \
             --patches /etc/kubeadm --ignore-preflight-errors SystemVerification,Swap",
            API_ADDRESSES[0],
            self.0.authority.public_key_hash(),
        );
        self.run_script(name, &join).await?;
        if self.0.traits.login == Login::Certificate {
            return Ok(());
        }
        let disk = self.disk(name).0;
        let user = self.kubelet_user(name, &disk.join("var/lib"), Path::new("/var/lib"))?;
        let mut kubeconfig = self.0.authority.kubeconfig(API_ADDRESSES[0], user);
        kubeconfig["clusters"][0]["cluster"]["certificate-authority"] = json!("pki/ca.crt");
        folder::write(&disk.join("kubelet.kubeconfig"), kubeconfig.to_string())?;
        let replace = format!(
            "cp {} /etc/kubernetes/kubelet.conf; rm /var/lib/kubelet/pki/kubelet-client-*
            mkdir -p /etc/systemd/system/kubelet.service.d; cd /etc/systemd/system/kubelet.service.d
            printf '[Service]\\nEnvironment=KUBELET_KUBECONFIG_ARGS=--kubeconfig=/etc/kubernetes/kubelet.conf\\n' >30-no-bootstrap.conf
            systemctl daemon-reload; systemctl restart kubelet",
            quoted(&disk.join("kubelet.kubeconfig"))?
        );
        self.run_script(name, &replace).await
    }

    /// The manual's two commands. The node's database of packages is empty, and lacks even libc.
    pub(super) async fn install_hub(&self, spec: &NodeSpec) -> Result<()> {
        let mut script = format!(
            "dpkg --force-depends --install {}/*.deb\n",
            quoted(&self.packages())?
        );
        if spec.hub_config != Value::Null {
            let config = json!({"kubeconfig": "/etc/kubernetes/kubelet.conf"});
            let path = self.disk(&spec.name).0.join("hub.yaml");
            folder::write(&path, patched(config, &spec.hub_config).to_string())?;
            script += &format!("cp {} /etc/holdfast/hub.yaml\n", quoted(&path)?);
        }
        (self.run_script(&spec.name, &(script + "holdfast-hub install --timeout 3m"))).await
    }

    /// Waits until the node's kube-proxy and DNS server run. A network of the caller's own may
    /// have no addresses yet.
    pub(super) async fn await_add_ons(&self, client: &Client, spec: &NodeSpec) -> Result<()> {
        let pods = Api::<Pod>::namespaced(client.clone(), "kube-system");
        let has_controller = self.process(CLOUD, Process::Ctrl(0)).await?.running;
        let has_dns = spec.hub && has_controller && spec.cni_config.is_null();
        for app in ["kube-proxy"]
            .into_iter()
            .chain(has_dns.then_some(SITE_DNS))
        {
            let own = ListParams::default().labels(&format!("k8s-app={app}"));
            let own = own.fields(&format!("spec.nodeName={}", spec.name));
            let is_ready = |pod: &Pod| {
                let mut conditions = pod
                    .status
                    .iter()
                    .flat_map(|it| it.conditions.iter().flatten());
                pod.metadata.deletion_timestamp.is_none()
                    && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
            };
            let what = format!("{app} to be ready on {}", spec.name);
            let ready = || async { Ok(pods.list(&own).await?.iter().any(is_ready).then_some(())) };
            self.until_started(&spec.name, &what, ready).await?;
        }
        Ok(())
    }

    /// Shuts a node that kubeadm joined down in good order, and waits until it is off.
    pub async fn shut_down(&self, node: &str) -> Result<()> {
        ensure!(
            self.0.folder.is_machine(node),
            "only a node that kubeadm joined can shut down; power {node} off instead"
        );
        // The command may end with the node.
        self.command(node, "systemctl")
            .arg("poweroff")
            .output()
            .await?;
        wait::until(&format!("{node} to shut down"), START_TIMEOUT, || async {
            Ok((!self.host(node).await?.powered).then_some(()))
        })
        .await
    }

    pub(super) async fn run_script(&self, host: &str, script: &str) -> Result<()> {
        let mut shell = self.command(host, "sh");
        let output = shell.args(["-ec", script]).output().await?;
        let said = [output.stdout, output.stderr].concat();
        std::io::Write::write_all(
            &mut folder::append(&self.0.folder.log(host, "setup"))?,
            &said,
        )?;
        let said = String::from_utf8_lossy(&said);
        let lines = Vec::from_iter(said.trim().lines());
        let end = lines[lines.len().saturating_sub(4)..].join("\n");
        ensure!(output.status.success(), "setting up {host} failed:\n{end}");
        Ok(())
    }
}

/// For services that run as other users than root.
fn write_public(path: &Path, content: String) -> Result<()> {
    fs::create_dir_all(path.parent().context("a file needs a folder")?)?;
    Ok(fs::write(path, content)?)
}

pub(super) fn quoted(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
}
