//! CNI ADD, from the start of the plugin's process to its end.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use holdfast_proto::names::WARM_IP_READY;
use holdfast_proto::node_addresses::NodeAddresses;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::{Value, json};

use super::meter::Meter;
use super::objects::NAME;
use super::offline::millis;
use super::report::median;
use super::site::{NODE, Site};
use super::{Bench, SETTLE_TIMEOUT};
use crate::{NodeSpec, tools, wait};

/// Each round fills the usual node, and empties it again.
const PODS: usize = 110;

struct Plugin {
    program: PathBuf,
    ipam: Value,
}

pub(super) async fn measure(bench: &mut Bench<'_>) -> Result<()> {
    let site = Site::led_by(&bench.cluster, NodeSpec::new(NODE, NAME)).await?;
    let pods = bench.count(PODS);
    let ipam = json!({"ranges": ["10.230.0.0/20"], "warmIPTarget": pods, "coolDown": "1s"});
    let pool = format!("/apis/holdfast.dev/v1alpha1/nodepools/{NAME}");
    let patch = json!({"spec": {"ipam": ipam}});
    site.admin.send("PATCH", &pool, patch).await?;

    let hub = Meter::hub(&site.cluster, NODE).await?;
    let run_dir = format!("/proc/{}/root/run/holdfast", hub.pid());
    let data_dir = site.cluster.disk_path(NODE).join("host-local");
    let plugins = [
        Plugin {
            program: tools::holdfast("holdfast-ipam")?,
            ipam: json!({"type": "holdfast-ipam", "runDir": run_dir}),
        },
        Plugin {
            program: tools::cni_plugins()?.join("host-local"),
            ipam: json!({"type": "host-local", "subnet": "10.231.0.0/20", "dataDir": data_dir}),
        },
    ];
    let [mut ours, mut theirs] = [Vec::new(), Vec::new()];
    for round in 0..bench.rounds() {
        until_warm(&site, pods).await?;
        let sandboxes = (0..pods).map(|nth| format!("sandbox-{round}-{nth}"));
        let mut times = [Vec::new(), Vec::new()];
        for sandbox in sandboxes.clone() {
            for (plugin, times) in plugins.iter().zip(&mut times) {
                times.push(plugin.call("ADD", &sandbox)?);
            }
        }
        ours.push(median(&times[0]));
        theirs.push(median(&times[1]));
        for sandbox in sandboxes {
            for plugin in &plugins {
                plugin.call("DEL", &sandbox)?;
            }
        }
    }
    let report = &mut *bench.report;
    report.add("cni_add_holdfast", "ms", &ours);
    report.add("cni_add_host_local", "ms", &theirs);
    (report.add_ratio("cni_add_vs_host_local", &ours, &theirs)).at_most(1.5);
    Ok(())
}

async fn until_warm(site: &Site, count: usize) -> Result<()> {
    let records = Api::<NodeAddresses>::all(site.admin.0.clone());
    let nodes = Api::<Node>::all(site.admin.0.clone());
    wait::until("the addresses to be warm", SETTLE_TIMEOUT, || async {
        let total = records.get(NODE).await?.status.unwrap_or_default().total;
        // A new hub counts its addresses before it has listed its pods and may hand any out.
        let status = nodes.get(NODE).await?.status.unwrap_or_default();
        let is_ready = (status.conditions.iter().flatten())
            .any(|it| it.type_ == WARM_IP_READY && it.status == "True");
        Ok((is_ready && total.used == 0 && total.warm as usize >= count).then_some(()))
    })
    .await
}

impl Plugin {
    /// The time in ms.
    fn call(&self, verb: &str, sandbox: &str) -> Result<f64> {
        let network = json!({"cniVersion": "1.0.0", "name": NAME, "ipam": self.ipam}).to_string();
        let mut command = Command::new(&self.program);
        command.envs([
            ("CNI_COMMAND", verb),
            ("CNI_CONTAINERID", sandbox),
            ("CNI_IFNAME", "eth0"),
            // Neither plugin enters it; the hub only checks that it is still there.
            ("CNI_NETNS", "/run"),
        ]);
        command.env("CNI_PATH", self.program.parent().unwrap_or(Path::new("/")));
        let start = Instant::now();
        let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped())).spawn()?;
        let input = child.stdin.take();
        (input.context("a plugin has no input")?).write_all(network.as_bytes())?;
        let output = child.wait_with_output()?;
        let time = millis(start.elapsed());
        let answer = String::from_utf8_lossy(&output.stdout);
        ensure!(
            output.status.success() && (verb != "ADD" || answer.contains("address")),
            "{} answers {verb} with {answer}",
            self.program.display()
        );
        Ok(time)
    }
}
