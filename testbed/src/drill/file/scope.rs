//! The names that a drill's sentences may use.

use std::collections::BTreeSet;

use super::sentence::suggest;

/// Every node that has not been removed.
pub(in crate::drill) const ALL: &str = "all";
/// Every node that no `pick` has named.
pub(in crate::drill) const OTHERS: &str = "others";
/// The most nodes that one drill can have.
pub(super) const MOST_NODES: usize = 100;

/// Names of nodes or pools, names given by `pick`, `all` or `others`; resolved when they are used.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::drill) struct Nodes(pub Vec<String>);

/// What the topology and the steps so far have named.
#[derive(Default)]
pub(super) struct Scope {
    nodes: Vec<String>,
    picked: BTreeSet<String>,
    pools: BTreeSet<String>,
}

impl Scope {
    pub fn add_node(&mut self) -> Result<String, String> {
        if self.nodes.len() == MOST_NODES {
            return Err(format!("a drill has at most {MOST_NODES} nodes; use fewer"));
        }
        let name = format!("edge-{}", self.nodes.len() + 1);
        self.nodes.push(name.clone());
        Ok(name)
    }

    pub fn add_pool(&mut self, name: &str) -> Result<String, String> {
        let name = plain_name(name)?;
        self.pools.insert(name.clone());
        Ok(name)
    }

    pub fn add_pick(&mut self, name: &str) -> Result<String, String> {
        let name = plain_name(name)?;
        let reserved = [ALL, OTHERS, crate::CLOUD].contains(&&*name) || name.starts_with("edge-");
        if reserved || !self.picked.insert(name.clone()) {
            return Err(format!("the name `{name}` is taken; choose another"));
        }
        Ok(name)
    }

    pub fn node(&self, name: &str) -> Result<String, String> {
        known("node", name, self.nodes.iter().map(String::as_str))
    }

    pub fn pool(&self, name: &str) -> Result<String, String> {
        known("pool", name, self.pools.iter().map(String::as_str))
    }

    pub fn nodes(&self, list: &str) -> Result<Nodes, String> {
        let names = self.nodes.iter().chain(&self.picked).chain(&self.pools);
        let names = names.map(String::as_str).chain([ALL, OTHERS]);
        let each = list
            .split(',')
            .map(|name| known("node", name.trim(), names.clone()));
        each.collect::<Result<_, _>>().map(Nodes)
    }
}

fn known<'a>(
    kind: &str,
    name: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<String, String> {
    match names.clone().find(|known| known.eq_ignore_ascii_case(name)) {
        Some(known) => Ok(known.to_owned()),
        None => Err(format!(
            "no {kind} is named `{name}`; {}",
            suggest(name, names)
        )),
    }
}

fn plain_name(name: &str) -> Result<String, String> {
    let letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let plain = name
        .split('-')
        .all(|part| !part.is_empty() && part.chars().all(letter));
    if plain && name.len() <= 32 {
        Ok(name.to_owned())
    } else {
        Err(format!(
            "`{name}` is no valid name; use up to 32 lower-case letters, digits and inner hyphens"
        ))
    }
}
