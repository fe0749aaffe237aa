//! `kubectl holdfast sites`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use futures::{FutureExt, TryStreamExt};
use holdfast_files::table;
use holdfast_proto::duration::brief;
use holdfast_proto::fleet::{SiteState, Summary};
use holdfast_proto::node_pool::NodePool;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;

use super::{Output, print};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only the pools with these labels, such as region=north
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Only those with these fields, such as status.state=Dark
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<String>,
    #[arg(short, long)]
    output: Option<Output>,
    /// Go on, and print each site again when it changes
    #[arg(short, long)]
    watch: bool,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Site {
    name: String,
    members: i32,
    connected: i32,
    lost: i32,
    #[serde(flatten)]
    summary: Summary,
}

impl Site {
    fn of(pool: NodePool) -> Self {
        let (name, status) = (pool.name_any(), pool.status.unwrap_or_default());
        Self {
            name,
            members: status.members,
            connected: status.connected,
            lost: status.lost,
            summary: Summary {
                outages: None,
                ..status.summary
            },
        }
    }

    /// By state, then by how soon a hold ends, by readiness, and by how long it has been so.
    fn rank(&self) -> impl Ord + use<> {
        let it = &self.summary;
        let is_ready = it
            .conditions
            .iter()
            .flatten()
            .all(|it| it.reason != "MemberNotReady");
        let troubled_since = it
            .since
            .clone()
            .filter(|_| it.state < Some(SiteState::Connected));
        (
            it.state,
            it.hold_ends.is_none(),
            it.hold_ends.clone(),
            is_ready,
            troubled_since,
            self.name.clone(),
        )
    }

    fn row(&self, now: Timestamp) -> [String; 8] {
        let (it, none) = (&self.summary, || "-".to_owned());
        let left = |end: &Option<Time>| {
            end.as_ref().map_or_else(none, |end| match end.0 > now {
                true => brief(end.0.duration_since(now)),
                false => "over".to_owned(),
            })
        };
        [
            self.name.clone(),
            it.state
                .map_or("Unknown".into(), |state| format!("{state:?}")),
            it.since
                .as_ref()
                .map_or_else(none, |since| brief(now.duration_since(since.0))),
            format!("{}/{}", self.connected, self.members),
            left(&it.hold_ends),
            left(&it.credentials_expire),
            it.offline_ready.clone().unwrap_or_else(none),
            it.hub_versions
                .as_ref()
                .map_or_else(none, |it| it.join(",")),
        ]
    }
}

pub async fn run(client: Client, args: Args) -> Result<()> {
    let config = watcher::Config {
        label_selector: args.selector,
        field_selector: args.field_selector,
        page_size: None,
        ..watcher::Config::default()
    };
    let mut events = std::pin::pin!(watcher::watcher(Api::<NodePool>::all(client), config));
    let (mut known, mut changed) = (BTreeMap::new(), Vec::new());
    let (mut is_listed, mut has_shown) = (false, false);
    loop {
        let event = match events.try_next().now_or_never() {
            Some(event) => event,
            None => {
                if is_listed && (!changed.is_empty() || !has_shown) {
                    show(std::mem::take(&mut changed), args.output)?;
                    has_shown = true;
                }
                if has_shown && !args.watch {
                    return Ok(());
                }
                events.try_next().await
            }
        };
        match event {
            Ok(Some(Event::Apply(pool) | Event::InitApply(pool))) => {
                let site = Site::of(pool);
                if known.insert(site.name.clone(), site.clone()).as_ref() != Some(&site) {
                    changed.retain(|it: &Site| !is_listed || it.name != site.name);
                    changed.push(site);
                }
            }
            Ok(Some(Event::Delete(pool))) => drop(known.remove(&pool.name_any())),
            Ok(Some(Event::InitDone)) => is_listed = true,
            Ok(Some(Event::Init) | None) => {}
            Err(watcher::Error::InitialListFailed(cause)) if !has_shown => return Err(cause.into()),
            Err(cause) => {
                eprintln!("kubectl holdfast: {cause}; trying again");
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        }
    }
}

fn show(mut sites: Vec<Site>, output: Option<Output>) -> Result<()> {
    sites.sort_by_cached_key(Site::rank);
    if output == Some(Output::Json) {
        return print(&format!(
            "{:#}\n",
            serde_json::json!({"version": 1, "sites": sites})
        ));
    }
    let header = [
        "SITE",
        "STATE",
        "FOR",
        "CONNECTED",
        "HOLD-LEFT",
        "CREDENTIALS",
        "OFFLINE-READY",
        "HUBS",
    ];
    let rows = sites.iter().map(|site| site.row(Timestamp::now()));
    print(&table([header.map(String::from)].into_iter().chain(rows)))
}
