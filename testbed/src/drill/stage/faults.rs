//! Breaks and mends nodes, and probes that it worked.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_proto::names::PEER_PORT;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use tokio::time::timeout;

use super::{STEP_TIMEOUT, Stage};
use crate::drill::file::{Action, Agent};
use crate::drill::world::World;
use crate::{API_ADDRESSES, Impairment, Process, wait};

/// How long a probe listens to silence. A working link answers within a millisecond.
pub(super) const SILENCE: Duration = Duration::from_millis(300);

impl Stage<'_> {
    pub(super) async fn act_on(&self, node: &str, action: &Action) -> Result<()> {
        let (cluster, host) = (self.cluster, &self.names.on_cluster(node));
        match action {
            Action::Cut => {
                cluster.cut(host).await?;
                ensure!(
                    !self.reaches(host, API_ADDRESSES[0]).await,
                    "no effect: {node} still reaches the API server"
                );
            }
            Action::Heal => {
                cluster.heal(host).await?;
                if cluster.host(host).await?.powered {
                    let reaches =
                        || async { Ok(self.reaches(host, API_ADDRESSES[0]).await.then_some(())) };
                    wait::until(
                        &format!("{node}'s uplink to carry packets"),
                        STEP_TIMEOUT,
                        reaches,
                    )
                    .await?;
                }
            }
            &Action::Slow { round_trip, loss } => {
                self.slow(host, Impairment { round_trip, loss }).await?
            }
            &Action::Limit(limit) => self.limit(host, limit).await?,
            &Action::AnswerWith { status } => self.answer_with(host, status).await?,
            Action::PowerOff => {
                cluster.power_off(host).await?;
                ensure!(
                    !self.hub_answers(host).await,
                    "no effect: {node}'s hub still answers"
                );
            }
            Action::PowerOn => cluster.power_on(host).await?,
            Action::ShutDown => cluster.shut_down(host).await?,
            &Action::Age(by) => cluster.age(host, by).await?,
            &Action::Signal(verb, Agent::Hub) => self.signal(verb, host, Process::Hub).await?,
            &Action::Signal(verb, Agent::Kubelet) => {
                self.signal(verb, host, Process::Kubelet).await?
            }
            Action::Wipe => self.wipe(host).await?,
            Action::Readdress => {
                let address = cluster.change_address(host).await?.to_string();
                let shown = |world: &World| match world.nodes.get(node) {
                    Some(state) if state.address != address && is_connected(node, world) => {
                        Err(format!("no effect: {node} does not report {address}"))
                    }
                    _ => Ok(()),
                };
                self.recorder.until(STEP_TIMEOUT, shown).await?;
            }
            &Action::SetClock { seconds } => self.set_clock(node, seconds).await?,
            Action::Move { pool } => {
                let pool = pool.as_ref().map(|pool| self.names.on_cluster(pool));
                cluster.set_pool(host, pool.as_deref()).await?;
            }
            Action::Remove => cluster.remove_node(host).await?,
            Action::Annotate { key, value } => self.annotate(host, key, value).await?,
            Action::Taint { key } => self.taint(host, key).await?,
            Action::Drain => self.try_to_drain(node).await?,
            Action::AddUnreadyPod => self.add_unready_pod(node).await?,
            Action::Reboot | Action::Split | Action::Rejoin => {
                anyhow::bail!("{action:?} is no action on one node")
            }
        }
        Ok(())
    }

    pub(super) async fn split_lan(&self, nodes: &[String]) -> Result<()> {
        let rest = self.recorder.look(|world| {
            world
                .hosts
                .keys()
                .filter(|node| !nodes.contains(node))
                .cloned()
                .collect::<Vec<_>>()
        });
        let sides = [self.hosts(nodes), self.hosts(&rest)];
        ensure!(
            !rest.is_empty(),
            "no effect: no node is left on the other side"
        );
        self.cluster.split_lan(&sides).await?;
        let pairs = sides[0]
            .iter()
            .flat_map(|from| sides[1].iter().map(move |to| (from, to)));
        let probes = pairs.map(|(from, to)| async move {
            let hub = SocketAddr::from((self.cluster.host(to).await?.lan_address, PEER_PORT));
            ensure!(
                !self.reaches(from, hub).await,
                "no effect: {from} still reaches {to}"
            );
            Ok(())
        });
        futures::future::try_join_all(probes).await.map(drop)
    }

    /// The restarted kubelet reports its time in the Node. The lease would not show an earlier one.
    async fn set_clock(&self, node: &str, seconds: i64) -> Result<()> {
        let host = self.names.on_cluster(node);
        let offset = SignedDuration::from_secs(seconds);
        let earliest = Timestamp::now() + offset - SignedDuration::from_secs(1);
        self.cluster.set_clock(&host, seconds).await?;
        if !self.recorder.look(|world| is_connected(node, world)) {
            return Ok(());
        }
        let nodes = Api::<Node>::all(self.client.clone());
        wait::until(
            &format!("{node} to report its new time"),
            STEP_TIMEOUT,
            || async {
                let status = nodes.get(&host).await?.status.unwrap_or_default();
                let mut times = status
                    .conditions
                    .into_iter()
                    .flatten()
                    .filter_map(|condition| condition.last_heartbeat_time);
                Ok(times
                    .find(|time| (earliest..=Timestamp::now() + offset).contains(&time.0))
                    .map(drop))
            },
        )
        .await
    }

    async fn wipe(&self, host: &str) -> Result<()> {
        let canary = self.cluster.hub_state_dir(host).join("drill-canary");
        tokio::fs::write(&canary, "").await?;
        self.cluster.wipe_hub(host).await?;
        ensure!(
            !canary.exists(),
            "no effect: {host}'s hub still has its files"
        );
        Ok(())
    }

    async fn reaches(&self, host: &str, address: SocketAddr) -> bool {
        matches!(
            timeout(SILENCE, self.cluster.connect(host, address)).await,
            Ok(Ok(_))
        )
    }

    pub(super) async fn hub_answers(&self, host: &str) -> bool {
        matches!(
            timeout(SILENCE, self.cluster.hub_status(host)).await,
            Ok(Ok(_))
        )
    }
}

/// The cloud can only show a change on a node that it hears from.
fn is_connected(node: &str, world: &World) -> bool {
    world.hosts.get(node).is_some_and(|host| host.connected())
}
