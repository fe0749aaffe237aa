//! The same guarantees for a pool that shares one watch, whose holder keeps changing.

use futures::future::try_join_all;

use super::*;

/// Waits until all of `edges` get Services over one uplink, and returns whose that is.
async fn holder<'a>(edges: &[&'a Edge]) -> Result<&'a Edge> {
    wait::until("one member to hold the feed", WAIT_TIMEOUT, || async {
        let sources =
            try_join_all(edges.iter().map(|edge| edge.status("/sharedFeeds/0/from"))).await?;
        let holder = sources
            .iter()
            .position(|it| it == "cloud")
            .map(|place| edges[place]);
        let holder = holder.with_context(|| format!("they have it from {sources:?}"))?;
        let followers = sources.iter().filter(|it| **it == holder.name).count();
        ensure!(
            followers == edges.len() - 1,
            "they have it from {sources:?}"
        );
        Ok(Some(holder))
    })
    .await
}

#[tokio::test]
async fn a_pool_loses_and_repeats_no_event_as_its_feed_changes_hands() -> Result<()> {
    let spec = json!({"sharedWatches": true, "settle": "1s"});
    let edges = Edge::pool(["feed-a", "feed-b", "feed-c"], spec).await?;
    let (mut random, all) = (Rng::with_seed(1), Vec::from_iter(&edges));
    let mut writer = Writer {
        collection: edges[0].path("services"),
        existing: BTreeSet::new(),
        writes: Vec::new(),
    };
    let mut informers = Vec::new();
    for edge in &edges {
        for (accept, start) in [(JSON, Start::List), (PROTOBUF, Start::StreamingList)] {
            let informer = Arc::new(Informer {
                client: edge.kubelet()?.accepting(accept),
                collection: "/api/v1/services".into(),
                start,
                record: Mutex::default(),
            });
            informers.push((&edge.name, informer.clone(), tokio::spawn(informer.run())));
        }
    }
    let mut churn_and_converge = async |readers: &[&Edge]| {
        for _ in 0..20 {
            writer.write(&edges[0].admin, &mut random).await?;
        }
        let truth = history::state_at(&writer.writes, u64::MAX);
        wait::until("every informer to have the truth", WAIT_TIMEOUT, || async {
            let asked = informers
                .iter()
                .filter(|it| readers.iter().any(|edge| edge.name == *it.0));
            let behind = Vec::from_iter(
                asked
                    .filter(|it| it.1.record.lock().objects != truth)
                    .map(|it| it.0),
            );
            ensure!(behind.is_empty(), "{behind:?} lack it");
            Ok(Some(()))
        })
        .await
    };
    let but = |edge: &Edge| Vec::from_iter(edges.iter().filter(|it| it.name != edge.name));
    let first = holder(&all).await?;
    churn_and_converge(&all).await?;
    // Each keeps getting changes while it is cut off.
    for edge in [but(first)[0], first] {
        edge.cluster.cut(&edge.name).await?;
        churn_and_converge(&all).await?;
        edge.until_status("/uplink", json!("down")).await?;
        churn_and_converge(&all).await?;
        edge.heal().await?;
    }
    let frozen = holder(&all).await?;
    frozen.cluster.freeze(&frozen.name, Process::Hub).await?;
    churn_and_converge(&but(frozen)).await?;
    frozen.cluster.thaw(&frozen.name, Process::Hub).await?;
    churn_and_converge(&all).await?;
    try_join_all(edges.iter().map(Edge::cut)).await?;
    churn_and_converge(&[]).await?;
    try_join_all(edges.iter().map(Edge::heal)).await?;
    churn_and_converge(&all).await?;
    holder(&all).await?;

    for (node, informer, task) in informers {
        task.abort();
        let record = informer.record.lock();
        assert_eq!(
            history::check(&writer.writes, &record.history),
            Ok(()),
            "on {node}"
        );
        let lists = record
            .history
            .iter()
            .filter(|it| matches!(it, Seen::List(..)));
        assert_eq!((lists.count(), record.gone), (1, 0), "on {node}");
    }
    try_join_all(edges.map(Edge::finish)).await.map(drop)
}
