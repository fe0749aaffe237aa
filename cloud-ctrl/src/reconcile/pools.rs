//! Each pool's status, and its hubs' rights to its leases.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_core::Moment;
use holdfast_core::policy::{Candidate, Hold, Loss, Recorded, Verdict, choose_voters};
use holdfast_proto::fleet::SiteState;
use holdfast_proto::names::{HUB_USER_PREFIX, LEASE_NAMESPACE};
use holdfast_proto::node_pool::{NodePoolStatus, PoolMember};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::summary::{self, Attendance, Presence};
use super::{Outcome, Request, Verb};
use crate::clock::time_of;
use crate::events::Remark;
use crate::model::{Model, Purpose};
use crate::view::mesh;
use crate::view::pool::{GRANT_LABEL, GrantView, PoolView};

const RBAC: &str = "rbac.authorization.k8s.io";
const GRANT_PREFIX: &str = "holdfast-pool-";
/// Each write of a status goes to all the pool's hubs, and while it forms each renewal brings news.
const MESH_PAUSE_PER_MEMBER: Duration = Duration::from_millis(100);
const MOST_NAMED: usize = 4;

struct Member<'a> {
    name: &'a str,
    addresses: &'a [String],
    verdict: Verdict,
    relay: Option<&'a str>,
}

impl Member<'_> {
    fn is_gone(&self) -> bool {
        matches!(
            self.verdict,
            Verdict::Lost(_) | Verdict::Held(Hold::AutonomousDead)
        )
    }
}

pub fn reconcile(model: &Model, now: Moment, requests: &mut Vec<Request>) {
    let mut members = BTreeMap::<&str, Vec<Member>>::new();
    for (name, node) in &model.nodes {
        if let Some((pool, ruling)) = node.pool(model.purpose).zip(model.judge.ruling(now, name)) {
            members.entry(pool).or_default().push(Member {
                name,
                addresses: &node.view.addresses,
                verdict: ruling.verdict,
                relay: node.view.relay.as_deref(),
            });
        }
    }
    for (name, pool) in &model.pools {
        let members = members.get(name.as_str()).map_or(&[][..], Vec::as_slice);
        // A Role that names no lease would grant them all, so an empty pool has none.
        if !members.is_empty() {
            requests.extend(grants(model, name, pool, members));
        }
        requests.extend(reporting(model, now, name, members));
    }
    for (resource, known) in [("roles", &model.roles), ("rolebindings", &model.bindings)] {
        for (name, grant) in known {
            if name
                .strip_prefix(GRANT_PREFIX)
                .is_some_and(|pool| !members.contains_key(pool))
            {
                let path = grant_path(resource, name);
                requests.push(Request::new(Verb::Delete, path, &grant.version, json!({})));
            }
        }
    }
}

fn grants(
    model: &Model,
    pool_name: &str,
    pool: &PoolView,
    members: &[Member],
) -> impl Iterator<Item = Request> {
    let name = format!("{GRANT_PREFIX}{pool_name}");
    let nodes: Vec<&str> = members.iter().map(|member| member.name).collect();
    let leases = json!({
        "apiGroups": ["coordination.k8s.io"],
        "resources": ["leases"],
        "resourceNames": nodes,
        "verbs": ["get", "patch"],
    });
    let report = json!({
        "apiGroups": ["holdfast.dev"],
        "resources": ["leasereports"],
        "resourceNames": [pool_name],
        "verbs": ["patch"],
    });
    let has_report = (pool.status.as_ref()).is_some_and(|status| status.site_leases.is_some());
    let rules = Value::from_iter([leases].into_iter().chain(has_report.then_some(report)));
    let user = |node| json!({"apiGroup": RBAC, "kind": "User", "name": format!("{HUB_USER_PREFIX}{node}")});
    let subjects: Value = nodes.iter().map(user).collect();

    let write = |resource, known: Option<&GrantView>, mut body: Value| {
        let owner = json!({"apiVersion": "holdfast.dev/v1alpha1", "kind": "NodePool", "name": pool_name, "uid": pool.uid});
        body["metadata"] =
            json!({"name": name, "labels": {GRANT_LABEL: pool_name}, "ownerReferences": [owner]});
        let (verb, version) =
            known.map_or((Verb::Create, ""), |known| (Verb::Replace, &known.version));
        Request::new(verb, grant_path(resource, &name), version, body)
    };
    let (role, binding) = (model.roles.get(&name), model.bindings.get(&name));
    let new_role = role.is_none_or(|role| role.content != rules);
    // The API server refuses to bind a Role that does not exist.
    let new_binding = role.is_some() && binding.is_none_or(|binding| binding.content != subjects);
    let reference = json!({"apiGroup": RBAC, "kind": "Role", "name": name});
    let writes = [
        new_role.then(|| write("roles", role, json!({"rules": rules}))),
        new_binding.then(|| {
            write(
                "rolebindings",
                binding,
                json!({"roleRef": reference, "subjects": subjects}),
            )
        }),
    ];
    writes.into_iter().flatten()
}

fn grant_path(resource: &str, name: &str) -> String {
    format!("/apis/{RBAC}/v1/namespaces/{LEASE_NAMESPACE}/{resource}/{name}")
}

fn reporting(model: &Model, now: Moment, name: &str, members: &[Member]) -> Option<Request> {
    let (pool, none) = (model.pools.get(name)?, NodePoolStatus::default());
    let old = pool.status.as_deref().unwrap_or(&none);
    let mut new = status(old, members);
    let attendances = Vec::from_iter(
        members
            .iter()
            .filter_map(|it| attendance(model, now, it.name)),
    );
    if model.purpose == Purpose::Run {
        new.summary = summary::of_links(
            &old.summary,
            &attendances,
            pool.rules.max_hold,
            time_of(now),
        );
    }
    let pause = MESH_PAUSE_PER_MEMBER * new.members.unsigned_abs();
    if new != *old || now.since(pool.status_since) >= pause {
        if model.purpose == Purpose::Run {
            summary::add_readiness(&mut new.summary, &attendances, time_of(now));
        }
        let gone = Vec::from_iter(members.iter().map(|it| (it.name, it.is_gone())));
        new.mesh = (!gone.is_empty()).then(|| mesh::encode(&gone, model.judge.deaf_pairs(name)));
    }
    if pool.status.as_deref() == Some(&new) {
        return None;
    }
    let log = (new.epoch != old.epoch).then(|| {
        let voters = new.nodes.iter().filter(|node| node.voter);
        let voters: Vec<&str> = voters.map(|node| node.name.as_str()).collect();
        Outcome::Log(format!(
            "pool {name} has {} members in epoch {}; {voters:?} vote",
            new.members, new.epoch
        ))
    });
    let news = new.summary.state.filter(|_| {
        old.summary.state.is_some_and(|it| it != SiteState::Empty)
            && old.summary.state != new.summary.state
    });
    let event = news
        .zip(new.summary.conditions.iter().flatten().next())
        .map(|(state, condition)| {
            let reason = [
                "SiteDark",
                "SiteDegraded",
                "SiteRecovering",
                "SiteConnected",
                "SiteEmpty",
            ][state as usize];
            Outcome::Remark(Remark::on_pool(
                name,
                &pool.uid,
                state <= SiteState::Degraded,
                reason,
                condition.message.clone(),
            ))
        });
    // A merge patch removes only what it names.
    let mut body = json!(new);
    for field in json!(old).as_object().into_iter().flat_map(|it| it.keys()) {
        body[field] = body[field].take();
    }
    Some(status_patch(name, pool, body).telling(event.or(log)))
}

/// By the node's record, which changes less often than its verdict.
fn attendance<'a>(model: &'a Model, now: Moment, name: &'a str) -> Option<Attendance<'a>> {
    let (node, ruling) = (&model.nodes.get(name)?.view, model.judge.ruling(now, name)?);
    let pods = || {
        model
            .evicted
            .count_lost(name, model.pods_on(name).map(|it| it.1))
    };
    let presence = match node.state.record.map(|it| it.state) {
        None => Presence::Connected,
        Some(Recorded::Returning) if ruling.away_since.is_none() => Presence::Connected,
        Some(Recorded::Returning) => Presence::Returning,
        Some(_) if ruling.verdict == Verdict::Connected => Presence::Returning,
        Some(Recorded::Held(Hold::Delegated)) => Presence::Delegated,
        Some(Recorded::Held(_)) => Presence::Silent,
        Some(Recorded::Lost(_)) => Presence::Lost(pods().try_into().unwrap_or(i32::MAX)),
    };
    let record = node
        .state
        .record
        .filter(|_| presence != Presence::Connected);
    Some(Attendance {
        name,
        presence,
        away_since: record.map(|it| time_of(it.since)),
        readiness: node.readiness.as_deref(),
    })
}

pub fn status_patch(name: &str, pool: &PoolView, status: Value) -> Request {
    let path = format!("/apis/holdfast.dev/v1alpha1/nodepools/{name}");
    Request::new(
        Verb::MergePatch,
        path,
        &pool.version,
        json!({"status": status}),
    )
    .on("/status")
}

fn status(old: &NodePoolStatus, members: &[Member]) -> NodePoolStatus {
    let old_voters: Vec<&str> = old
        .nodes
        .iter()
        .filter(|node| node.voter)
        .map(|node| node.name.as_str())
        .collect();
    let candidates = members.iter().map(|member| Candidate {
        name: member.name,
        voter: old_voters.contains(&member.name),
        verdict: member.verdict,
    });
    let voters = choose_voters(&candidates.collect::<Vec<_>>());
    let nodes = members.iter().map(|member| PoolMember {
        name: member.name.to_owned(),
        addresses: member.addresses.to_vec(),
        voter: voters.contains(member.name),
    });
    let mut new = NodePoolStatus {
        epoch: old.epoch,
        nodes: nodes.collect(),
        ipam: old.ipam,
        evictions: old.evictions.clone(),
        mesh: old.mesh.clone(),
        site_leases: old.site_leases.clone(),
        tie_break: old.tie_break.clone(),
        spares: old.spares.clone(),
        relayed: relayed(members),
        ..NodePoolStatus::default()
    };
    if new.nodes != old.nodes {
        // The time keeps epochs growing when a pool is deleted and made again.
        new.epoch = old
            .epoch
            .saturating_add(1)
            .max(Timestamp::now().as_second());
    }
    for member in members {
        new.members += 1;
        match member.verdict {
            Verdict::Connected => new.connected += 1,
            Verdict::Held(Hold::Delegated) => new.delegated += 1,
            Verdict::Held(_) => new.silent += 1,
            Verdict::Lost(_) => new.lost += 1,
            Verdict::Undecided | Verdict::Unmanaged => {}
        }
        if member.verdict == Verdict::Lost(Loss::OutOfService) {
            (new.out_of_service.get_or_insert_default()).push(member.name.to_owned());
        }
        let is_in_touch = matches!(member.verdict, Verdict::Connected | Verdict::Undecided);
        if is_in_touch && old.leader.as_deref() == Some(member.name) {
            new.leader = old.leader.clone();
        }
    }
    new
}

/// Such as `b, c via a`, with a count in place of many names.
fn relayed(members: &[Member]) -> Option<String> {
    let mut by_relay = BTreeMap::<&str, Vec<&str>>::new();
    for member in members.iter().filter(|it| it.verdict == Verdict::Connected) {
        if let Some(relay) = member
            .relay
            .filter(|it| members.iter().any(|peer| peer.name == *it))
        {
            by_relay.entry(relay).or_default().push(member.name);
        }
    }
    let parts = by_relay.iter().map(|(relay, nodes)| match nodes.len() {
        ..=MOST_NAMED => format!("{} via {relay}", nodes.join(", ")),
        count => format!("{count} nodes via {relay}"),
    });
    Some(Vec::from_iter(parts).join("; ")).filter(|text| !text.is_empty())
}
