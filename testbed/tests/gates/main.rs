//! CSI startup taints and warm addresses, against a real control plane that the tests share.

mod addresses;
mod admission;
mod csi;
mod plugin;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_proto::node_addresses::NodeAddresses;
use holdfast_proto::node_pool::NodePool;
use holdfast_testbed::{CLOUD, Cluster, NodeSpec, Options, wait};
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::OnceCell;

const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

/// One test's view of the shared cluster.
struct Bed {
    cluster: Cluster,
    client: Client,
}

impl Bed {
    async fn get() -> Result<Self> {
        static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
        let start = || Cluster::start(Options::default());
        let cluster = CLUSTER.get_or_try_init(start).await?.clone();
        let client = cluster.client().await?;
        Ok(Self { cluster, client })
    }

    /// Starts light nodes `<pool>-1` and so on, in a pool with these address settings.
    async fn site(pool: &str, nodes: usize, ipam: Value) -> Result<Self> {
        let bed = Self::get().await?;
        let specs = (1..=nodes).map(|nth| NodeSpec::new(format!("{pool}-{nth}"), pool));
        bed.cluster.add_nodes(&specs.collect::<Vec<_>>()).await?;
        bed.configure(pool, ipam).await?;
        Ok(bed)
    }

    async fn configure(&self, pool: &str, ipam: Value) -> kube::Result<NodePool> {
        let patch = Patch::Merge(json!({"spec": {"ipam": ipam}}));
        let pools = Api::<NodePool>::all(self.client.clone());
        pools.patch(pool, &PatchParams::default(), &patch).await
    }

    fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }

    fn records(&self) -> Api<NodeAddresses> {
        Api::all(self.client.clone())
    }

    async fn shell(&self, host: &str, script: &str) -> Result<String> {
        let mut command = self.cluster.command(host, "sh");
        let output = command.args(["-ec", script]).output().await?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{script}: {complaint}");
        Ok(String::from_utf8(output.stdout)?)
    }

    async fn kubectl(&self, arguments: &str) -> Result<String> {
        self.shell(CLOUD, &format!("kubectl {arguments}")).await
    }

    async fn until_output(&self, host: &str, script: &str, wanted: &str) -> Result<()> {
        let what = format!("`{script}` to show {wanted:?}");
        wait::until(&what, WAIT_TIMEOUT, || async {
            let output = self.shell(host, script).await?;
            ensure!(output.contains(wanted), "it shows {output}");
            Ok(Some(()))
        })
        .await
    }

    async fn taints(&self, node: &str) -> Result<Vec<String>> {
        let spec = self.nodes().get(node).await?.spec.unwrap_or_default();
        Ok(spec.taints.into_iter().flatten().map(|it| it.key).collect())
    }

    async fn until_taints(&self, node: &str, wanted: &[&str]) -> Result<()> {
        wait::until(
            &format!("{node} to have {wanted:?}"),
            WAIT_TIMEOUT,
            || async {
                let taints = self.taints(node).await?;
                ensure!(taints == wanted, "it has {taints:?}");
                Ok(Some(()))
            },
        )
        .await
    }

    /// Waits until a condition, written `STATUS REASON MESSAGE`, holds `wanted`.
    async fn until_condition(&self, node: &str, kind: &str, wanted: &str) -> Result<()> {
        wait::until(
            &format!("{kind} to be {wanted:?}"),
            WAIT_TIMEOUT,
            || async {
                let text = self.condition(node, kind).await?;
                ensure!(text.contains(wanted), "it is {text}");
                Ok(Some(()))
            },
        )
        .await
    }

    async fn condition(&self, node: &str, kind: &str) -> Result<String> {
        let status = self.nodes().get(node).await?.status.unwrap_or_default();
        let mut conditions = status.conditions.into_iter().flatten();
        let words = conditions
            .find(|it| it.type_ == kind)
            .map(|it| [Some(it.status), it.reason, it.message].map(Option::unwrap_or_default));
        Ok(words.map_or("absent".to_owned(), |words| words.join(" ")))
    }

    /// Waits for a node's used, warm and cooling addresses, with no grant or release under way.
    async fn until_counts(&self, node: &str, wanted: [i32; 3]) -> Result<Vec<String>> {
        wait::until(
            &format!("{node} to have {wanted:?}"),
            WAIT_TIMEOUT,
            || async {
                let record = self.records().get(node).await?;
                let total = record.status.clone().unwrap_or_default().total;
                let granted = i32::try_from(record.spec.granted.len())?;
                let settled = granted == wanted.iter().sum::<i32>();
                let counts = [total.used, total.warm, total.cooling];
                ensure!(settled && counts == wanted, "it has {}", json!(record));
                Ok(Some(record.spec.granted))
            },
        )
        .await
    }

    /// Calls the plugin on `node`. Returns its result, or its error, which has a `code`.
    async fn cni(&self, node: &str, variables: &[(&str, &str)], input: &str) -> Result<Value> {
        let mut command = self.cluster.command(node, program("holdfast-ipam"));
        command.envs(variables.iter().copied());
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // A plugin that refuses its environment does not read on.
            stdin.write_all(input.as_bytes()).await.ok();
        }
        let output = child.wait_with_output().await?;
        let answer = match output.stdout.is_empty() {
            true => Value::Null,
            false => serde_json::from_slice(&output.stdout)?,
        };
        ensure!(
            output.status.success() == answer["code"].is_null(),
            "{output:?}"
        );
        Ok(answer)
    }

    /// Calls the plugin for a sandbox, whose namespace is a file that lasts until a reboot.
    async fn call(&self, node: &str, verb: &str, sandbox: &str, pod: &str) -> Result<Value> {
        let netns = format!("/run/sandbox-{sandbox}");
        if verb == "ADD" {
            self.shell(node, &format!("touch {netns}")).await?;
        }
        let arguments = format!("IgnoreUnknown=1;K8S_POD_NAMESPACE=default;K8S_POD_NAME={pod}");
        let variables = [
            ("CNI_COMMAND", verb),
            ("CNI_CONTAINERID", sandbox),
            ("CNI_IFNAME", "eth0"),
            ("CNI_NETNS", &netns),
            ("CNI_ARGS", &arguments),
        ];
        self.cni(node, &variables, &network().to_string()).await
    }

    /// The first address that an ADD gives, tried until the hub answers.
    async fn add(&self, node: &str, sandbox: &str, pod: &str) -> Result<String> {
        wait::until(
            &format!("an address for {sandbox}"),
            WAIT_TIMEOUT,
            || async {
                let answer = self.call(node, "ADD", sandbox, pod).await?;
                let address = answer["ips"][0]["address"].as_str();
                ensure!(address.is_some(), "{answer}");
                Ok(address.and_then(|it| Some(it.split_once('/')?.0.to_owned())))
            },
        )
        .await
    }
}

fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_holdfast-testbed")).with_file_name(name)
}

fn network() -> Value {
    json!({"cniVersion": "1.1.0", "name": "lan", "ipam": {"type": "holdfast-ipam"}})
}
