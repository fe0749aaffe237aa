//! A drill's own part of a cluster: its site, its namespace, and the steps performed there.

mod calls;
mod candidates;
mod commands;
mod faults;
mod objects;
mod processes;
mod release;
mod uplink;
mod workload;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use tokio::time::sleep;

use super::cast::Cast;
use super::check::{self, Finding, state};
use super::file::{Action, Drill, Expectation, Member, Nodes, Pace, Standing, Step, Verb};
use super::history::Event;
use super::names::Names;
use super::observer::{Observer, Recorder};
use super::timeline::Tone;
use crate::images::SCHEDULER;
use crate::{Cluster, Kubelet, NodeSpec, Timings};

/// How long a cluster on a busy machine may take over what should be quick.
const STEP_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) fn pace(timings: Timings) -> Pace {
    let grace = timings.node_grace();
    Pace {
        heartbeat: timings.lease_duration() / 4,
        grace,
        eviction: grace + timings.toleration(),
    }
}

pub(super) struct Stage<'a> {
    drill: &'a Drill,
    cluster: &'a Cluster,
    client: kube::Client,
    names: Names,
    pace: Pace,
    recorder: Arc<Recorder>,
    observer: Observer,
    cast: Cast,
}

impl<'a> Stage<'a> {
    pub async fn new(
        drill: &'a Drill,
        cluster: &'a Cluster,
        names: Names,
        recorder: Arc<Recorder>,
    ) -> Result<Self> {
        let client = cluster.client().await?;
        let observer = Observer::start(client.clone(), names.clone(), recorder.clone());
        let pace = pace(cluster.timings());
        Ok(Self {
            drill,
            cluster,
            client,
            names,
            pace,
            recorder,
            observer,
            cast: Cast::default(),
        })
    }

    /// Starts the nodes and the workload, and waits until all is well.
    pub async fn set_up(&mut self) -> Result<()> {
        let drill = self.drill;
        if drill.release {
            self.switch(None, true).await?;
        }
        if drill.registry {
            self.cluster.prepare_for_registry().await?;
        }
        for pool in &drill.pools {
            self.create_pool(pool).await?;
            self.observer.watch_pool(pool);
        }
        self.add_nodes(&drill.nodes).await?;
        let ready = |world: &_| {
            drill
                .nodes
                .iter()
                .try_for_each(|node| state::stands(&node.name, Standing::Ready, world))
        };
        self.recorder.until(STEP_TIMEOUT, ready).await?;
        let replicas = self.deploy_workload().await?;
        let formed = |world: &_| {
            drill
                .pools
                .iter()
                .try_for_each(|pool| state::formed(pool, world))
        };
        self.recorder.until(STEP_TIMEOUT, formed).await?;
        self.start_calls().await?;
        if drill.has_candidates() {
            self.start_candidates().await?;
        }
        self.recorder.record(Event::Started { replicas });
        Ok(())
    }

    async fn add_nodes(&mut self, members: &[Member]) -> Result<()> {
        let mut specs = Vec::new();
        for Member { name, pool, real } in members {
            self.recorder.record(Event::Joined {
                node: name.clone(),
                pool: pool.clone(),
            });
            self.observer.watch_node(name);
            if self.drill.release {
                self.install_release(name)?;
            }
            let founder = self.drill.nodes.iter().any(|node| node.name == *name);
            let patches = self.drill.newcomers.clone().filter(|_| !founder);
            let patches = patches.unwrap_or_else(|| self.drill.patches.clone());
            specs.push(NodeSpec {
                kubelet_config: patches.kubelet_config,
                cni_config: patches.cni_config,
                pool: pool.as_ref().map(|pool| self.names.on_cluster(pool)),
                kubelet: if *real { Kubelet::Real } else { Kubelet::Light },
                hub: self.drill.holdfast,
                ..NodeSpec::new(self.names.on_cluster(name), self.names.site())
            });
        }
        self.cluster.add_nodes(&specs).await?;
        let manifests = serde_json::to_string(&self.drill.workload.manifests)?;
        for spec in specs
            .iter()
            .filter(|it| it.kubelet == Kubelet::Real && manifests.contains(SCHEDULER))
        {
            self.cluster.load_scheduler(&spec.name).await?;
        }
        for member in members.iter().filter(|_| self.drill.holdfast) {
            self.observer.watch_hub(self.cluster.clone(), &member.name);
        }
        Ok(())
    }

    /// Leaves a shared control plane as it was found.
    pub async fn tear_down(mut self) -> Result<()> {
        self.observer.stop().await;
        self.cluster.remove_site(&self.names.site()).await?;
        self.delete_objects().await
    }

    /// Returns what the step measured.
    pub async fn perform(&mut self, step: &Step) -> Result<Vec<String>> {
        let time_limit = STEP_TIMEOUT + 2 * self.pace.eviction;
        match step {
            Step::Pick { role, count, name } => {
                let picked = self
                    .recorder
                    .until(STEP_TIMEOUT, |world| {
                        self.cast.candidates(*role, *count, world)
                    })
                    .await?;
                self.recorder
                    .say(Tone::Step, &format!("{name} = {}", picked.join(", ")));
                self.cast.assign(name, picked);
            }
            Step::Act(action, nodes) => self.act(action, &self.resolve(nodes)?).await?,
            Step::Flap {
                nodes,
                times,
                down,
                up,
            } => {
                let nodes = self.resolve(nodes)?;
                for _ in 0..*times {
                    for (action, span) in [(Action::Cut, down), (Action::Heal, up)] {
                        let lasted = sleep(span.at(self.pace));
                        self.act(&action, &nodes).await?;
                        lasted.await;
                    }
                }
            }
            Step::Cloud(verb, component) => self.signal_cloud(*verb, *component).await?,
            Step::Add { node, pool } => {
                self.add_nodes(&[Member {
                    name: node.clone(),
                    pool: Some(pool.clone()),
                    real: self.drill.newcomers.is_some(),
                }])
                .await?;
            }
            Step::Configure { pool, key, value } => self.configure_pool(pool, key, value).await?,
            Step::Switch { nodes, to_release } => self.switch(nodes.as_ref(), *to_release).await?,
            Step::Rebalance => self.rebalance().await?,
            Step::Run {
                nodes,
                command,
                mode,
            } => return self.run(nodes.as_ref(), command, *mode, time_limit).await,
            Step::Wait(span) => sleep(span.at(self.pace)).await,
            Step::AwaitHeartbeat(nodes) => {
                for node in self.resolve(nodes)? {
                    let last = self.recorder.look(|world| world.leases.get(&node).cloned());
                    let renewed = |world: &super::world::World| match world.leases.get(&node) {
                        Some(lease) if lease.delegate.is_none() && Some(lease) != last.as_ref() => {
                            Ok(())
                        }
                        _ => Err(format!("{node} has not renewed its own lease")),
                    };
                    self.recorder.until(time_limit, renewed).await?;
                }
            }
            Step::Await(wanted) => {
                self.recorder
                    .until(time_limit, |world| state::holds(wanted, world, &self.cast))
                    .await?
            }
            Step::Check(expectation) => {
                self.catch_up().await?;
                if let Some(breach) = self.judge(expectation).breach {
                    return Err(anyhow!(breach));
                }
            }
        }
        Ok(Vec::new())
    }

    pub async fn catch_up(&self) -> Result<()> {
        self.observer.catch_up().await
    }

    pub fn judge(&self, expectation: &Expectation) -> Finding {
        check::judge(expectation, &self.recorder.history(), &self.cast, self.pace)
    }

    async fn act(&self, action: &Action, nodes: &[String]) -> Result<()> {
        let phases = match *action {
            Action::Reboot => vec![Action::PowerOff, Action::PowerOn],
            Action::ShutDown => vec![Action::ShutDown, Action::PowerOff],
            Action::Signal(Verb::Restart, agent) => {
                vec![
                    Action::Signal(Verb::Kill, agent),
                    Action::Signal(Verb::Start, agent),
                ]
            }
            _ => vec![action.clone()],
        };
        for action in phases {
            self.recorder
                .record(Event::Began(action.clone(), nodes.to_vec()));
            match action {
                Action::Split => self.split_lan(nodes).await?,
                Action::Rejoin => self.cluster.rejoin_lan(&self.names.site()).await?,
                _ => drop(try_join_all(nodes.iter().map(|node| self.act_on(node, &action))).await?),
            }
            self.recorder.record(Event::Done(action, nodes.to_vec()));
        }
        Ok(())
    }

    fn resolve(&self, nodes: &Nodes) -> Result<Vec<String>> {
        self.recorder
            .look(|world| self.cast.resolve(nodes, world))
            .map_err(|why| anyhow!(why))
    }

    fn hosts(&self, nodes: &[String]) -> Vec<String> {
        nodes
            .iter()
            .map(|node| self.names.on_cluster(node))
            .collect()
    }
}
