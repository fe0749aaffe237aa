//! Breaking things, and mending them.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use http_body_util::Full;
use serde_json::{Value, json};

use super::control_plane::ETCD;
use super::{Cluster, Kubelet};
use crate::supervisor::Request;
use crate::{API_ADDRESSES, CLOUD, Impairment, Limit, Process, ProcessStatus, folder, host, tools};

impl Cluster {
    /// Makes a node's uplink drop every packet, silently. A cut outlasts a power cycle.
    pub async fn cut(&self, node: &str) -> Result<()> {
        self.supervisor(Request::Cut(node.to_owned()))
            .await
            .map(drop)
    }

    /// Makes a node's uplink delay and lose packets.
    pub async fn slow(&self, node: &str, impairment: Impairment) -> Result<()> {
        self.supervisor(Request::Slow(node.to_owned(), impairment))
            .await
            .map(drop)
    }

    /// Limits a node's uplink. Like [`Self::slow`], it ends a cut and keeps the other limits.
    pub async fn limit(&self, node: &str, limit: Limit) -> Result<()> {
        let request = Request::Limit(node.to_owned(), limit);
        self.supervisor(request).await.map(drop)
    }

    /// Has [`API_ADDRESSES`] answer all of a node's requests with an error's `status`, as a broken
    /// load balancer does. It replaces the uplink's other faults.
    pub async fn answer_with(&self, node: &str, status: u16) -> Result<()> {
        let request = Request::AnswerWith(node.to_owned(), status);
        self.supervisor(request).await.map(drop)
    }

    /// Ends all faults of a node's uplink.
    pub async fn heal(&self, node: &str) -> Result<()> {
        self.host(node).await?;
        self.end_aging(node).await?;
        self.supervisor(Request::Heal(node.to_owned()))
            .await
            .map(drop)
    }

    /// Cuts a node's power: its processes end at once, and it sends nothing more.
    pub async fn power_off(&self, node: &str) -> Result<()> {
        self.supervisor(Request::PowerOff(node.to_owned()))
            .await
            .map(drop)
    }

    /// Boots a node from its disk. It does not wait for the node to be Ready.
    pub async fn power_on(&self, node: &str) -> Result<()> {
        let services = self.services(node).await?;
        self.supervisor(Request::PowerOn(node.to_owned())).await?;
        for (process, service) in services {
            self.run(node, process, service).await?;
        }
        Ok(())
    }

    /// Powers a node off, if it is on, and on again.
    pub async fn reboot(&self, node: &str) -> Result<()> {
        self.power_off(node).await?;
        self.power_on(node).await
    }

    /// Splits a LAN, so that a node reaches only its own group. Nodes in no group stay together.
    pub async fn split_lan(&self, groups: &[Vec<String>]) -> Result<()> {
        self.supervisor(Request::Split(groups.to_vec()))
            .await
            .map(drop)
    }

    /// Makes a site's LAN whole again.
    pub async fn rejoin_lan(&self, site: &str) -> Result<()> {
        self.supervisor(Request::Rejoin(site.to_owned()))
            .await
            .map(drop)
    }

    /// Makes one of [`API_ADDRESSES`] drop every packet silently, or answer again.
    pub async fn set_api_address(&self, address: SocketAddr, reachable: bool) -> Result<()> {
        ensure!(
            API_ADDRESSES.contains(&address),
            "{address} is not an address of the API server"
        );
        self.supervisor(Request::CloudAddress {
            address: address.ip(),
            present: reachable,
        })
        .await
        .map(drop)
    }

    /// Ends a process with SIGKILL. It stays down until it is started or its host boots.
    pub async fn kill(&self, host: &str, process: Process) -> Result<()> {
        self.init(host, host::Request::Kill(process))
            .await
            .map(drop)
    }

    /// Starts a process that was killed.
    pub async fn start_process(&self, host: &str, process: Process) -> Result<()> {
        self.init(host, host::Request::Start(process))
            .await
            .map(drop)
    }

    /// Kills a process and starts it again.
    pub async fn restart(&self, host: &str, process: Process) -> Result<()> {
        self.kill(host, process).await?;
        self.start_process(host, process).await
    }

    /// Stops a process with SIGSTOP. Its sockets stay open.
    pub async fn freeze(&self, host: &str, process: Process) -> Result<()> {
        self.init(host, host::Request::Freeze(process))
            .await
            .map(drop)
    }

    /// Lets a frozen process go on.
    pub async fn thaw(&self, host: &str, process: Process) -> Result<()> {
        self.init(host, host::Request::Thaw(process))
            .await
            .map(drop)
    }

    /// The state of a process. Nothing runs on a host that is powered off.
    pub async fn process(&self, host: &str, process: Process) -> Result<ProcessStatus> {
        if host != CLOUD && !self.host(host).await?.powered {
            return Ok(ProcessStatus::default());
        }
        self.init(host, host::Request::Status(process))
            .await?
            .into_value()
    }

    /// Empties the disk of a node's hub. A running hub is restarted, and so is the kubelet, which
    /// must come to trust the hub's new local CA.
    pub async fn wipe_hub(&self, node: &str) -> Result<()> {
        let mut running = Vec::new();
        for process in [Process::Hub, Process::Kubelet] {
            if self.process(node, process).await?.running {
                self.kill(node, process).await?;
                running.push(process);
            }
        }
        folder::remove_tree(&self.hub_state_dir(node))?;
        for process in running {
            self.start_process(node, process).await?;
        }
        Ok(())
    }

    /// Sets a light node's wall clock ahead or behind, and restarts its hub and kubelet with it.
    /// Its monotonic clock is not touched.
    pub async fn set_clock(&self, node: &str, offset_seconds: i64) -> Result<()> {
        let mut record = self.disk(node).load()?;
        ensure!(
            record.spec.kubelet != Kubelet::Real,
            "only a light node's clock can be set: Go programs bypass libfaketime"
        );
        tools::libfaketime()?;
        record.clock_offset_seconds = offset_seconds;
        self.disk(node).save(&record)?;
        self.reconfigure(node, &[Process::Hub, Process::Kubelet])
            .await
    }

    /// Brings processes up to date with the node's record. Those that were killed stay down.
    pub(super) async fn reconfigure(&self, node: &str, processes: &[Process]) -> Result<()> {
        if !self.host(node).await?.powered {
            return Ok(());
        }
        for (process, service) in self.services(node).await? {
            if processes.contains(&process) {
                self.init(node, host::Request::Replace(process, service))
                    .await?;
            }
        }
        Ok(())
    }

    /// Discards etcd's history. The API server's watch cache remembers some of it, until the API
    /// server is restarted or unless it runs with `--watch-cache=false`.
    pub async fn compact_etcd(&self) -> Result<()> {
        // A write first, since etcd refuses to compact to the same revision twice.
        let written = self
            .call_etcd("put", json!({"key": "dGVzdGJlZA=="}))
            .await?;
        let revision = &written["header"]["revision"];
        self.call_etcd(
            "compaction",
            json!({"revision": revision, "physical": true}),
        )
        .await
        .map(drop)
    }

    async fn call_etcd(&self, method: &str, body: Value) -> Result<Value> {
        let request =
            http::Request::post(format!("/v3/kv/{method}")).body(Full::from(body.to_string()))?;
        self.fetch_json(CLOUD, ETCD, request).await
    }
}
