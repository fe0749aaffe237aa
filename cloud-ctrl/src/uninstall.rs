//! Undoes all that the controller changed.

use std::time::{Duration, Instant};

use crate::election::{Election, LEASE_DURATION};
use crate::engine::Engine;
use crate::model::{Model, Purpose};
use crate::site_leases::SiteLeaseController;
use crate::standby::Standby;
use crate::workloads::Workloads;
use crate::{Connection, Error, guard, signer, site_dns};

/// It gives up when what is left has not shrunk for this long. A node that has just returned needs
/// up to half a minute.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Hands every node back to stock Kubernetes, and deletes the objects that the controller made.
/// It leads while it works, so that no replica writes at the same time.
pub async fn uninstall(connection: Connection) -> Result<(), Error> {
    let client = connection.open().await?;
    let identity = format!("uninstall_{:08x}", fastrand::u32(..));
    let mut election = Election::new(client.clone(), &connection.namespace, identity);
    let leadership = election.leadership();
    let elected = tokio::time::timeout(LEASE_DURATION * 2, async {
        while !leadership.is_held() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });
    let elected = tokio::select! {
        never = election.campaign() => match never {},
        elected = elected => elected.is_ok(),
    };
    if !elected {
        return Err(match (election.failure, election.rival) {
            (None, Some(rival)) => Error::StillRunning(rival),
            (failure, _) => Error::Unfinished(
                failure.unwrap_or_else(|| "the API server is too slow".to_owned()),
            ),
        });
    }

    let undo = async {
        // First, or the guard would refuse the evictions of nodes that are handed back.
        guard::remove(&client, &connection.namespace)
            .await
            .map_err(Error::Unfinished)?;
        let engine = Engine::start(&client, Purpose::Uninstall, leadership.clone());
        let steward = SiteLeaseController::start(
            &client,
            &connection.namespace,
            leadership.clone(),
            &engine.relists,
        );
        let standby = Standby::start(&client, leadership.clone(), &engine.relists);
        let workloads = Workloads::start(&client, leadership, &engine.relists);
        release(engine, steward, standby, workloads).await?;
        site_dns::remove(&client).await.map_err(Error::Unfinished)?;
        (signer::remove(&client, &connection.namespace).await).map_err(Error::Unfinished)
    };
    let undone = tokio::select! {
        never = election.campaign() => match never {},
        undone = undo => undone,
    };
    let resigned = election.resign().await.map_err(Error::Unfinished);
    undone.and(resigned)?;
    tracing::info!("all is undone; the NodePools and the manifests can now be deleted");
    Ok(())
}

async fn release(
    mut engine: Engine,
    mut steward: SiteLeaseController,
    mut standby: Standby,
    mut workloads: Workloads,
) -> Result<(), Error> {
    let (mut leases, mut spares) = (
        vec!["the site Leases".to_owned()],
        vec!["the spares".to_owned()],
    );
    let mut rest = vec!["the DaemonSets".to_owned()];
    let (mut fewest, mut progressed) = (usize::MAX, Instant::now());
    loop {
        let mut example = "the cluster cannot be listed".to_owned();
        if let Some(mut left) = engine.pass().await {
            leases = steward.pass(&engine.model).unwrap_or(leases);
            spares = standby.pass(&engine.model, engine.now()).unwrap_or(spares);
            rest = workloads.pass(&engine.model, engine.now()).unwrap_or(rest);
            left.extend(
                waiting(&engine.model)
                    .chain([&leases, &spares, &rest].into_iter().flatten().cloned()),
            );
            for request in crate::ipam::untaint_all(&engine.model) {
                left.push(request.object.clone());
                engine.corrections.offer(request);
            }
            let Some(first) = left.first() else {
                return Ok(());
            };
            example = format!("{} objects are left, such as {first}", left.len());
            if left.len() < fewest {
                (fewest, progressed) = (left.len(), Instant::now());
            }
        }
        if progressed.elapsed() > STALL_TIMEOUT {
            return Err(Error::Unfinished(example));
        }
    }
}

/// What still carries a record although no write is due, as while a taint is about to go.
fn waiting(model: &Model) -> impl Iterator<Item = String> {
    model.nodes.iter().filter_map(|(name, node)| {
        let lifted = model
            .pods_on(name)
            .any(|(_, pod)| !pod.state.tolerations.lifted.is_empty());
        (lifted || node.view.state.record.is_some()).then(|| format!("node {name}"))
    })
}
