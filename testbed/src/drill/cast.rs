//! Which nodes a drill's names stand for. Who leads a pool is only known when the drill runs.

use std::collections::{BTreeMap, BTreeSet};

use super::file::{ALL, Nodes, OTHERS, Role};
use super::world::World;

#[derive(Default)]
pub(super) struct Cast {
    picked: BTreeMap<String, Vec<String>>,
}

impl Cast {
    /// The nodes meant, in the order given. A sentence about no node would check nothing.
    pub fn resolve(&self, nodes: &Nodes, world: &World) -> Result<Vec<String>, String> {
        let hosts = || world.hosts.keys().cloned();
        let each = nodes.0.iter().flat_map(|name| match name.as_str() {
            ALL => hosts().collect(),
            OTHERS => hosts().filter(|node| !self.has(node)).collect(),
            _ => self
                .picked
                .get(name)
                .cloned()
                .unwrap_or_else(|| node_or_members(name, world)),
        });
        let mut seen = BTreeSet::new();
        let resolved: Vec<String> = each.filter(|node| seen.insert(node.clone())).collect();
        if resolved.is_empty() {
            return Err(format!("`{}` stands for no node", nodes.0.join(", ")));
        }
        Ok(resolved)
    }

    /// The nodes in that role now. Only the leader and the holder can be picked a second time.
    pub fn candidates(
        &self,
        role: Role,
        count: Option<usize>,
        world: &World,
    ) -> Result<Vec<String>, String> {
        let votes = |node: &String| world.pools.values().any(|pool| pool.voters.contains(node));
        let pooled = world.hosts.iter().filter(|(_, host)| host.pool.is_some());
        let (leaders, rest): (Vec<_>, Vec<_>) = pooled
            .map(|(name, _)| name)
            .partition(|node| world.leads(node));
        let free = rest.into_iter().filter(|node| !self.has(node));
        let found: Vec<&String> = match role {
            Role::Holder => world.holders.iter().collect(),
            _ if leaders.is_empty() => return Err("no hub leads".to_owned()),
            Role::Leader => leaders,
            Role::Follower => free.filter(|node| votes(node)).collect(),
            Role::Learner => free.filter(|node| !votes(node)).collect(),
        };
        let count = count.unwrap_or(found.len().max(1));
        if found.len() < count {
            return Err(format!("{} such nodes are left to pick", found.len()));
        }
        Ok(found.into_iter().take(count).cloned().collect())
    }

    pub fn assign(&mut self, name: &str, nodes: Vec<String>) {
        self.picked.insert(name.to_owned(), nodes);
    }

    fn has(&self, node: &String) -> bool {
        self.picked.values().any(|nodes| nodes.contains(node))
    }
}

fn node_or_members(name: &String, world: &World) -> Vec<String> {
    if world.hosts.contains_key(name) || !world.pools.contains_key(name) {
        return vec![name.clone()];
    }
    let members = (world.hosts.iter()).filter(|(_, host)| host.pool.as_ref() == Some(name));
    members.map(|(node, _)| node.clone()).collect()
}
