//! Whether a state holds at one moment. An error says what is in the way.

use std::collections::BTreeSet;

use holdfast_proto::names::{
    CLOUD_DELEGATE, REASON_HEARTBEAT_DELEGATED, REASON_NODE_AUTONOMY, REASON_POOL_DISCONNECTED,
};

use crate::drill::cast::Cast;
use crate::drill::file::{Agent, Standing, State};
use crate::drill::history::Purpose;
use crate::drill::world::World;

macro_rules! require {
    ($condition:expr, $($obstacle:tt)+) => {
        if !$condition {
            return Err(format!($($obstacle)+));
        }
    };
}

pub(in crate::drill) fn holds(state: &State, world: &World, cast: &Cast) -> Result<(), String> {
    match state {
        State::Nodes(nodes, standing) => cast
            .resolve(nodes, world)?
            .iter()
            .try_for_each(|node| stands(node, *standing, world)),
        State::DelegatedBy(nodes, delegates) => {
            let delegates = cast.resolve(delegates, world)?;
            cast.resolve(nodes, world)?.iter().try_for_each(|node| {
                stands(node, Standing::Delegated, world)?;
                let by = renewer(node, world);
                require!(
                    delegates.iter().any(|one| one == by),
                    "{by} renews {node}'s lease"
                );
                Ok(())
            })
        }
        State::LeaderAmong(nodes) => {
            let nodes = cast.resolve(nodes, world)?;
            require!(
                nodes.iter().any(|node| world.leads(node)),
                "none of {} leads",
                nodes.join(", ")
            );
            Ok(())
        }
        State::HolderAmong(nodes) => {
            let nodes = cast.resolve(nodes, world)?;
            require!(
                nodes.iter().any(|node| world.holders.contains(node)),
                "none of {} holds the site lease",
                nodes.join(", ")
            );
            Ok(())
        }
        State::Formed(pool) => formed(pool, world),
        State::WorkloadWhole => workload_whole(world),
    }
}

fn renewer<'a>(node: &'a str, world: &'a World) -> &'a str {
    world
        .leases
        .get(node)
        .map_or("nobody", |lease| lease.delegate.as_deref().unwrap_or(node))
}

pub(in crate::drill) fn stands(
    node: &str,
    standing: Standing,
    world: &World,
) -> Result<(), String> {
    let state = || {
        world
            .nodes
            .get(node)
            .ok_or_else(|| format!("{node} has no Node"))
    };
    let by = renewer(node, world);
    let not_ready_for = |reason: &str| {
        stands(node, Standing::NotReady, world)?;
        require!(
            state()?.reason == reason,
            "{node} is NotReady for the reason {}",
            state()?.reason
        );
        Ok(())
    };
    match standing {
        Standing::Ready => {
            require!(state()?.ready, "{node} is NotReady ({})", state()?.reason);
            require!(by == node, "{by} renews {node}'s lease");
            let tainted =
                ["not-ready", "unreachable"].map(|key| format!("node.kubernetes.io/{key}"));
            let taints = &state()?.taints;
            require!(
                !tainted.iter().any(|key| taints.contains(key)),
                "{node} is still tainted"
            );
        }
        Standing::NotReady => require!(!state()?.ready, "{node} is Ready"),
        Standing::Delegated => {
            require!(
                ![node, CLOUD_DELEGATE, "nobody"].contains(&by),
                "{by} renewed {node}'s lease last"
            );
            not_ready_for(REASON_HEARTBEAT_DELEGATED)?;
        }
        Standing::Held => {
            require!(by == CLOUD_DELEGATE, "{by} renewed {node}'s lease last");
            let pooled = world
                .hosts
                .get(node)
                .is_some_and(|host| host.pool.is_some());
            not_ready_for(if pooled {
                REASON_POOL_DISCONNECTED
            } else {
                REASON_NODE_AUTONOMY
            })?;
        }
        Standing::Clean => {
            stands(node, Standing::Ready, world)?;
            unmarked(node, &state()?.marks)?;
            if let Some(lease) = world.leases.get(node) {
                unmarked(&format!("{node}'s lease"), &lease.marks)?;
            }
            for (name, pod) in world.pods_on(node) {
                unmarked(&format!("pod {name}"), &pod.marks)?;
                let restored = world.first_tolerations.get(name) == Some(&pod.tolerations);
                require!(restored, "pod {name} tolerates {:?}", pod.tolerations);
            }
        }
        Standing::Evicted => require!(
            world.pods_on(node).next().is_none(),
            "{node} still has a pod"
        ),
        Standing::Serving => require!(
            !world.endpoints_on(node).is_empty(),
            "{node} has no endpoint"
        ),
        Standing::NotServing => require!(
            world.endpoints_on(node).is_empty(),
            "{node} still has an endpoint"
        ),
    }
    Ok(())
}

fn unmarked(object: &str, marks: &BTreeSet<String>) -> Result<(), String> {
    marks
        .first()
        .map_or(Ok(()), |mark| Err(format!("{object} still carries {mark}")))
}

/// The `NodePool` lists just its members, and the connected ones follow one of themselves in it.
pub(in crate::drill) fn formed(name: &str, world: &World) -> Result<(), String> {
    let pool = world
        .pools
        .get(name)
        .ok_or_else(|| format!("{name} has no status"))?;
    let members = world
        .hosts
        .iter()
        .filter(|(_, host)| host.pool.as_deref() == Some(name));
    let listed = pool.addresses.keys();
    require!(
        listed.clone().eq(members.clone().map(|(node, _)| node)),
        "{name} lists {listed:?}"
    );
    let is_at_rest = members
        .clone()
        .all(|(_, host)| host.connected() && !host.split);
    require!(
        !(is_at_rest && pool.is_forming),
        "the members of {name} have not all heard each other"
    );
    let mut leaders = BTreeSet::new();
    for (node, _) in members.clone().filter(|(_, host)| host.connected()) {
        let address = world.nodes.get(node).map(|state| &state.address);
        let current = pool
            .addresses
            .get(node)
            .into_iter()
            .flatten()
            .any(|one| Some(one) == address);
        require!(current, "{name} has an old address for {node}");
        let hub = world
            .hubs
            .get(node)
            .filter(|hub| hub.pool == name && hub.epoch == pool.epoch);
        let hub =
            hub.ok_or_else(|| format!("{node}'s hub is not in epoch {} of {name}", pool.epoch))?;
        leaders.insert(
            hub.leader
                .as_ref()
                .ok_or_else(|| format!("{node}'s hub knows no leader"))?,
        );
    }
    let able = |leader: &&String| {
        world.hosts.get(*leader).is_some_and(|host| !host.cut) && world.leads(leader)
    };
    let agreed = leaders.len() == 1 && leaders.iter().all(able);
    require!(
        agreed || pool.addresses.is_empty(),
        "the hubs follow {leaders:?}"
    );
    Ok(())
}

/// Every replica is a ready endpoint on a node that really runs it.
pub(in crate::drill) fn workload_whole(world: &World) -> Result<(), String> {
    let serving = serving_replicas(world).count();
    let wanted = world.replicas.unwrap_or_default();
    require!(serving == wanted, "{serving} of {wanted} replicas serve");
    Ok(())
}

/// The node of each replica that serves.
pub(in crate::drill) fn serving_replicas(world: &World) -> impl Iterator<Item = &String> {
    let running = world
        .hosts
        .iter()
        .filter(|(_, host)| host.runs(Agent::Kubelet));
    running.flat_map(|(node, _)| {
        let endpoints = world.endpoints_on(node);
        let serving = world.pods_on(node).filter(move |(name, pod)| {
            pod.purpose == Purpose::Workload && pod.ready && endpoints.contains(name)
        });
        serving.map(move |_| node)
    })
}
