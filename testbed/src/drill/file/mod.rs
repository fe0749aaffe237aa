//! Drill files: YAML whose steps and expectations are sentences.

mod claim;
mod scope;
mod sentence;
mod span;
mod step;
#[cfg(test)]
mod tests;
mod uplink;
mod yaml;

use std::collections::BTreeMap;

use serde_saphyr::Spanned;

use crate::{Login, Signing};
pub(super) use claim::{Expectation, Record, Standing, State, Tenure};
use scope::Scope;
pub(super) use scope::{ALL, Nodes, OTHERS};
pub(super) use sentence::suggest;
pub(super) use span::{Pace, Span, fixed as parse_duration};
pub(super) use step::{Action, Agent, Component, Role, RunMode, Step, Verb};
pub(super) use yaml::{Newcomers, Workload};

/// The site of a drill's nodes, and their pool unless the topology says otherwise.
pub(super) const SITE: &str = "site-1";

/// A drill whose every name is known and whose every sentence is understood.
#[derive(Clone, Debug)]
pub(super) struct Drill {
    pub name: String,
    pub summary: String,
    pub holdfast: bool,
    /// Whether every hub and the controller start as an earlier release's.
    pub release: bool,
    pub nodes: Vec<Member>,
    pub newcomers: Option<Newcomers>,
    /// For the real nodes that it starts with.
    pub patches: Newcomers,
    /// Whether kubeadm joins its real nodes.
    pub kubeadm: bool,
    /// Whether it needs a registry, and a runtime that pins images.
    pub registry: bool,
    pub login: Login,
    pub signing: Signing,
    pub pools: Vec<String>,
    pub workload: Workload,
    pub steps: Vec<Line<Step>>,
    pub expectations: Vec<Line<Expectation>>,
    /// Always measured, and judged at production timings.
    pub targets: Vec<Line<Expectation>>,
}

/// A node of the topology.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    pub name: String,
    pub pool: Option<String>,
    pub real: bool,
}

/// A sentence, with its place in the file.
#[derive(Clone, Debug)]
pub(super) struct Line<T> {
    pub number: u64,
    pub text: String,
    pub meaning: T,
}

/// What is wrong with a drill file, and how to mend it.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub(super) struct Mistake {
    pub line: u64,
    pub message: String,
}

fn at<T>(place: &Spanned<T>) -> impl Fn(String) -> Mistake {
    |message| Mistake {
        line: place.referenced.line(),
        message,
    }
}

impl Drill {
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Mistake> {
        let file = yaml::read(bytes)?;
        let mut scope = Scope::default();
        let (nodes, pools) = members(&file.topology, &mut scope)?;
        let kubeadm = file.topology.kubeadm.as_ref().filter(|it| it.value);
        if let Some(kubeadm) = kubeadm.filter(|_| file.topology.release) {
            let remedy = "a kubeadm node gets this build's package; remove `kubeadm` or `release`";
            return Err(at(kubeadm)(remedy.to_owned()));
        }
        let login = (file.topology.login, file.topology.signing);
        if kubeadm.is_none() && login != Default::default() {
            let remedy = "`login` and `signing` are for kubeadm's nodes; add `kubeadm: true`";
            return Err(at(&file.topology.nodes)(remedy.to_owned()));
        }
        let drill = Self {
            kubeadm: kubeadm.is_some(),
            registry: file.topology.registry,
            login: file.topology.login,
            signing: file.topology.signing,
            patches: file.topology.patches,
            name: name.to_owned(),
            summary: file.summary.unwrap_or_default().trim().to_owned(),
            holdfast: file.topology.holdfast,
            release: file.topology.release,
            nodes,
            newcomers: file.topology.newcomers,
            pools,
            workload: file.workload,
            steps: lines(&file.steps, &mut scope, step::parse)?,
            expectations: lines(&file.expect.value, &mut scope, claim::parse_expectation)?,
            targets: lines(&file.targets, &mut scope, claim::parse_expectation)?,
        };
        if drill.expectations.is_empty() {
            let remedy = "a drill must expect something; add `- the pods on all are kept`, say";
            return Err(at(&file.expect)(remedy.to_owned()));
        }
        Ok(drill)
    }

    fn all_expectations(&self) -> impl Iterator<Item = &Expectation> {
        let checks = self.steps.iter().filter_map(|step| match &step.meaning {
            Step::Check(expectation) => Some(expectation),
            _ => None,
        });
        let at_the_end = self.expectations.iter().chain(&self.targets);
        checks.chain(at_the_end.map(|line| &line.meaning))
    }

    /// The Services that it expects to answer, and from where.
    pub fn services_called(&self) -> impl Iterator<Item = (&str, &Nodes)> {
        self.all_expectations()
            .filter_map(|expectation| match expectation {
                Expectation::Answers { service, from, .. } => Some((service.as_str(), from)),
                _ => None,
            })
    }

    /// Whether it speaks of the site Lease.
    pub fn has_candidates(&self) -> bool {
        let names_holder = |step: &Line<Step>| {
            matches!(
                step.meaning,
                Step::Pick {
                    role: Role::Holder,
                    ..
                } | Step::Await(State::HolderAmong(_))
            )
        };
        self.steps.iter().any(names_holder)
            || (self.all_expectations()).any(|it| matches!(it, Expectation::SiteLease(_)))
    }

    pub fn has_real_nodes(&self) -> bool {
        self.nodes.iter().any(|node| node.real) || self.newcomers.is_some() || self.kubeadm
    }

    /// Whether other drills must keep off its control plane.
    pub fn needs_own_control_plane(&self) -> bool {
        let disturbs = |step: &Line<Step>| {
            matches!(
                step.meaning,
                Step::Cloud(..) | Step::Run { .. } | Step::Switch { .. }
            )
        };
        // Beside other dark sites, the brake would stop a time limit, and a node in no pool would
        // wait behind theirs in the zone's queue for taints.
        let sets_a_limit = |step: &Line<Step>| match &step.meaning {
            Step::Configure { key, .. } => key == "autonomy" || key == "maxHold",
            _ => false,
        };
        (self.steps.iter()).any(|step| disturbs(step) || sets_a_limit(step))
            || self.nodes.iter().any(|node| node.pool.is_none())
            || self.has_real_nodes()
            || self.release
            || !self.workload.manifests.is_empty()
    }
}

fn lines<T>(
    sentences: &[Spanned<String>],
    scope: &mut Scope,
    parse: fn(&str, &mut Scope) -> Result<T, String>,
) -> Result<Vec<Line<T>>, Mistake> {
    let line = |sentence: &Spanned<String>| {
        Ok(Line {
            number: sentence.referenced.line(),
            text: sentence
                .value
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            meaning: parse(&sentence.value, scope).map_err(at(sentence))?,
        })
    };
    sentences.iter().map(line).collect()
}

fn members(
    topology: &yaml::Topology,
    scope: &mut Scope,
) -> Result<(Vec<Member>, Vec<String>), Mistake> {
    let count = &topology.nodes;
    if count.value == 0 {
        return Err(at(count)(
            "a drill needs a node; write `nodes: 3`, say".to_owned(),
        ));
    }
    let names = (0..count.value)
        .map(|_| scope.add_node())
        .collect::<Result<Vec<_>, _>>();
    let names = names.map_err(at(count))?;

    let mut pools = Vec::new();
    let mut pool_of = BTreeMap::new();
    match &topology.pools {
        None if topology.holdfast => {
            pools.push(scope.add_pool(SITE).map_err(at(count))?);
            pool_of.extend(names.iter().map(|node| (node.clone(), SITE.to_owned())));
        }
        None => {}
        Some(listed) if !topology.holdfast && !listed.value.is_empty() => {
            return Err(at(listed)(
                "there are no pools with `holdfast: false`; remove one of the two".to_owned(),
            ));
        }
        Some(listed) => {
            for (pool, nodes) in &listed.value {
                pools.push(scope.add_pool(pool).map_err(at(nodes))?);
                for node in &nodes.value {
                    let name = scope.node(&node.value).map_err(at(node))?;
                    if let Some(other) = pool_of.insert(name, pool.clone()) {
                        return Err(at(node)(format!(
                            "{} is in {other} already; list it once",
                            node.value
                        )));
                    }
                }
            }
        }
    }

    let real = topology
        .real
        .iter()
        .map(|node| scope.node(&node.value).map_err(at(node)));
    let real = real.collect::<Result<Vec<_>, _>>()?;
    let member = |name: String| Member {
        pool: pool_of.remove(&name),
        real: real.contains(&name),
        name,
    };
    Ok((names.into_iter().map(member).collect(), pools))
}
