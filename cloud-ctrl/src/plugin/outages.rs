//! `kubectl holdfast outages`.

use std::cmp::Reverse;

use anyhow::Result;
use holdfast_files::table;
use holdfast_proto::duration::brief;
use holdfast_proto::fleet::Outage;
use holdfast_proto::node_pool::NodePool;
use jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde::Serialize;

use super::{Output, print};

#[derive(Serialize)]
struct OfSite {
    site: String,
    #[serde(flatten)]
    outage: Outage,
}

pub async fn run(client: Client, pool: Option<String>, output: Option<Output>) -> Result<()> {
    let api = Api::<NodePool>::all(client);
    let pools = match pool {
        Some(name) => vec![api.get(&name).await?],
        None => api.list(&ListParams::default()).await?.items,
    };
    let mut all = Vec::from_iter(pools.into_iter().flat_map(|pool| {
        let (site, outages) = (
            pool.name_any(),
            pool.status.and_then(|it| it.summary.outages),
        );
        outages.into_iter().flatten().map(move |outage| OfSite {
            site: site.clone(),
            outage,
        })
    }));
    all.sort_by_key(|it| Reverse(it.outage.began.0));
    if output == Some(Output::Json) {
        return print(&format!(
            "{:#}\n",
            serde_json::json!({"version": 1, "outages": all})
        ));
    }
    let rows = all.into_iter().map(|OfSite { site, outage }| {
        let length = |end: Timestamp| brief(end.duration_since(outage.began.0));
        let lasted = outage
            .ended
            .as_ref()
            .map_or(length(Timestamp::now()) + " so far", |end| length(end.0));
        let lost = match outage.lost_nodes.is_empty() {
            true => "nothing".to_owned(),
            false => format!(
                "{} with {} pods",
                outage.lost_nodes.join(", "),
                outage.lost_pods
            ),
        };
        [
            site,
            outage.began.0.to_string(),
            lasted,
            format!("{:?}", outage.state),
            lost,
        ]
    });
    let header = ["SITE", "BEGAN", "LASTED", "WORST", "LOST"].map(String::from);
    print(&table([header].into_iter().chain(rows)))
}
