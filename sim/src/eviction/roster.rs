//! What the controller publishes in a pool's status.

use std::sync::Arc;

use holdfast_core::policy::{Candidate, choose_voters};
use holdfast_core::pool::{Member, Roster};

use super::api::POOLS;
use super::world::{World, moment};

impl World {
    pub fn publish_mesh(&mut self, pool: usize) {
        let nodes = self.names.iter().zip(&self.controller.nodes);
        let members = nodes.filter(|(_, (node, _))| node.pool == Some(pool));
        let (known, deaf) = &mut self.api.meshes[pool];
        known.clear();
        known.extend(members.map(|(name, _)| name.clone()));
        let pairs = self.controller.judge.deaf_pairs(POOLS[pool]);
        *deaf =
            Vec::from_iter(pairs.map(|(witness, node, why)| (witness.into(), node.into(), why)));
    }

    pub fn publish_roster(&mut self, pool: usize) {
        let previous = self.api.rosters[pool].as_deref();
        let in_pool = self
            .names
            .iter()
            .zip(&self.controller.nodes)
            .filter(|(_, (node, _))| node.pool == Some(pool));
        let candidates: Vec<Candidate<'_>> = in_pool
            .filter_map(|(name, _)| {
                Some(Candidate {
                    name: name.as_str(),
                    voter: previous
                        .and_then(|roster| roster.member(name))
                        .is_some_and(|member| member.voter),
                    verdict: self
                        .controller
                        .judge
                        .ruling(moment(self.now), name.as_str())?
                        .verdict,
                })
            })
            .collect();
        let voters = choose_voters(&candidates);
        let wanted = candidates
            .iter()
            .map(|candidate| (candidate.name, voters.contains(candidate.name)));
        let published = previous.iter().flat_map(|roster| roster.members());
        if wanted
            .clone()
            .eq(published.map(|member| (member.name.as_str(), member.voter)))
        {
            return;
        }
        let members = wanted.map(|(name, voter)| Member {
            name: name.into(),
            addresses: Vec::new(),
            voter,
        });
        let epoch = self.api.epoch + 1;
        let roster = Roster::new(POOLS[pool].to_owned(), epoch, members.collect());
        self.trace(format_args!(
            "roster {epoch} of {}: voters {voters:?} of {}",
            POOLS[pool],
            candidates.len()
        ));
        self.api.epoch = epoch;
        self.api.rosters[pool] = roster.ok().map(Arc::new);
    }
}
