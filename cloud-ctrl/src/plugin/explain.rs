//! `kubectl holdfast explain`.

use std::time::Duration;

use anyhow::Result;
use holdfast_core::policy::{Autonomy, Hold, Loss, NodeReady, Recorded};
use holdfast_files::table;
use holdfast_proto::duration::brief;
use holdfast_proto::names::{CLOUD_DELEGATE, DELEGATED_BY, LEASE_NAMESPACE, POOL_LABEL};
use holdfast_proto::node_pool::NodePool;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client};

use super::print;
use crate::clock::time_of;
use crate::reconcile::wording::explain;
use crate::view::node::NodeView;
use crate::view::pool::PoolView;
use crate::view::{annotation, is_name};

pub async fn run(client: Client, name: &str) -> Result<()> {
    let node = NodeView::from(Api::<Node>::all(client.clone()).get(name).await?);
    let lease = Api::<Lease>::namespaced(client.clone(), LEASE_NAMESPACE)
        .get_opt(name)
        .await?;
    let pool_name = node
        .pool_annotation
        .as_ref()
        .or(node.labels.get(POOL_LABEL));
    let pool = match pool_name.filter(|it| is_name(it)) {
        Some(name) => Api::<NodePool>::all(client)
            .get_opt(name)
            .await?
            .map(PoolView::from),
        None => None,
    };
    let (now, record) = (Timestamp::now(), node.state.record);
    let mut rows = vec![("Verdict", verdict(&node, pool.is_some()))];
    rows.extend((node.is_closed() && node.state.ready == NodeReady::True).then(|| {
        let why = format!("Some pod's tolerations are not lifted, as when a policy refuses that, so NotReady would evict it. The node takes no new pods. See `kubectl events --for node/{name}`.");
        ("Stays Ready", why)
    }));
    rows.extend(record.map(|it| {
        (
            "Away since",
            format!(
                "{:.0}, {} ago",
                time_of(it.since),
                brief(now.duration_since(time_of(it.since)))
            ),
        )
    }));
    rows.push((
        "Lease",
        lease
            .and_then(|it| renewal(&it, now))
            .unwrap_or("never renewed".into()),
    ));
    rows.push(
        match pool_name.zip(pool.as_ref().and_then(|it| it.status.as_ref())) {
            Some((name, it)) => (
                "Pool",
                format!(
                    "{name}: {} connected, {} delegated, {} silent, {} lost",
                    it.connected, it.delegated, it.silent, it.lost
                ),
            ),
            None => ("Pool", "none".into()),
        },
    );
    let mesh = pool
        .as_ref()
        .and_then(|it| it.status.as_ref()?.mesh.as_ref());
    rows.extend(mesh.map(|it| {
        (
            "Mesh",
            format!("{:?}. {}", it.state, it.message)
                .trim_end()
                .to_owned(),
        )
    }));
    rows.extend(
        node.relay
            .as_ref()
            .filter(|_| record.is_none())
            .map(|peer| ("Relayed by", peer.clone())),
    );
    rows.extend(
        node.readiness
            .as_ref()
            .map(|it| ("Offline", it.verdict.clone())),
    );
    rows.push(("Next", next(&node, pool.as_ref(), now)));
    print(&table(
        rows.into_iter().map(|(name, text)| [name.to_owned(), text]),
    ))
}

fn verdict(node: &NodeView, is_pooled: bool) -> String {
    let word = match node.state.record.map(|it| it.state) {
        Some(state @ Recorded::Held(_)) => ("Held", explain(state).1),
        Some(state @ Recorded::Lost(_)) => ("Lost", explain(state).1),
        Some(state) => ("Returning", explain(state).1),
        None if node.state.ready == NodeReady::True => ("Connected", "The node is Ready."),
        None if !is_pooled && node.autonomy == Autonomy::None => (
            "Unmanaged",
            "The node is NotReady, with neither a pool nor autonomy.",
        ),
        None => (
            "NotReady",
            "Holdfast has no record on the node; see `kubectl describe node`.",
        ),
    };
    format!("{}. {}", word.0, word.1)
}

fn renewal(lease: &Lease, now: Timestamp) -> Option<String> {
    let by = match annotation(&lease.metadata, DELEGATED_BY) {
        None => "the node itself".to_owned(),
        Some(CLOUD_DELEGATE) => "holdfast-ctrl, since no peer did".to_owned(),
        Some(peer) => format!("{peer}, which hears its kubelet"),
    };
    let age = now.duration_since(lease.spec.as_ref()?.renew_time.as_ref()?.0);
    Some(format!(
        "last renewed by {by}; its time is {} old",
        brief(age)
    ))
}

fn next(node: &NodeView, pool: Option<&PoolView>, now: Timestamp) -> String {
    let span = |it: Duration| brief(SignedDuration::try_from(it).unwrap_or(SignedDuration::MAX));
    let Some(record) = node.state.record else {
        return match (pool, node.autonomy) {
            (None, Autonomy::None) => "If it falls silent, Kubernetes evicts its pods.".into(),
            _ => "If its link fails, it is held after about 30s.".into(),
        };
    };
    let hold = match record.state {
        Recorded::Returning => return format!("The hold ends once its link has held for {}.", span(pool.map_or(Duration::ZERO, |it| it.settle))),
        Recorded::Lost(Loss::OutOfService) => return "Its pods are deleted by force. It takes none until it is back and the taint is gone.".into(),
        Recorded::Lost(_) => {
            let fence = pool.and_then(|it| it.fence_after).map(|after| format!("It is fenced {} after its loss.", span(after)));
            let fence = fence.unwrap_or("StatefulSets' pods stay Terminating until it is back or tainted out of service.".into());
            return format!("Each pod is evicted when its toleration ends, by default after 5m. {fence}");
        }
        Recorded::Held(hold) => hold,
    };
    let of_pool = pool
        .filter(|it| it.rules.autonomy || hold == Hold::Delegated)
        .map_or(Some(Duration::ZERO), |it| it.rules.max_hold);
    let limit = match node.autonomy {
        Autonomy::Forever => None,
        Autonomy::For(own) => of_pool.map(|it| it.max(own)),
        Autonomy::None => of_pool,
    };
    let end = match limit.and_then(|it| time_of(record.since).checked_add(it).ok()) {
        None => "It is held with no time limit.".to_owned(),
        Some(end) if end > now => format!(
            "Its pods are evicted from {end:.0}, in {}.",
            brief(end.duration_since(now))
        ),
        Some(_) => "Its time limit has passed; unless the brake is on, its pods are evicted now."
            .to_owned(),
    };
    match node.autonomy {
        Autonomy::None => {
            format!("{end} It is lost sooner if a connected peer stops hearing it for about 30s.")
        }
        _ => end,
    }
}
