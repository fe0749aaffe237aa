mod arithmetic;
mod grants;
mod pods;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use super::*;
use crate::Moment;

fn texts(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

fn addresses(list: &str) -> BTreeSet<IpAddr> {
    texts(list).iter().map(|it| it.parse().unwrap()).collect()
}

fn settings(ranges: &str, warm: u32, minimum: u32) -> Settings {
    Settings {
        pool: "site".into(),
        ranges: Ranges::parse(&texts(ranges), &[], None).unwrap(),
        targets: Targets {
            warm,
            minimum,
            capacity: 110,
        },
        cool_down: Duration::from_secs(30),
    }
}

fn pod(name: &str) -> Pod {
    Pod {
        namespace: "default".into(),
        name: name.into(),
        uid: Some(format!("uid-{name}")),
    }
}

fn attachment(container: &str) -> Attachment {
    Attachment {
        network: "lan".into(),
        container: container.into(),
        interface: "eth0".into(),
    }
}

/// A grantor and its hubs, joined with no delay.
struct Site {
    now: Moment,
    cloud: Snapshot,
    hubs: Vec<WarmPool>,
    /// What the API server lists as pods, for every node.
    listed: Vec<(Pod, Vec<IpAddr>)>,
}

impl Site {
    fn new(settings: Settings, nodes: usize) -> Self {
        let mut site = Self {
            now: Moment::default(),
            cloud: Snapshot::default(),
            hubs: Vec::new(),
            listed: Vec::new(),
        };
        site.cloud.pools.insert("site".into(), settings);
        (0..nodes).for_each(|_| site.join());
        site
    }

    fn join(&mut self) {
        let member = Member {
            pool: Some("site".into()),
            connected: true,
        };
        self.cloud.nodes.insert(self.hubs.len().to_string(), member);
        self.hubs.push(WarmPool::new(self.now, Book::default(), 0));
        self.settle();
    }

    fn reconfigure(&mut self, settings: Settings) {
        self.cloud.pools.insert("site".into(), settings);
        self.settle();
    }

    fn member(&mut self, node: usize) -> &mut Member {
        self.cloud.nodes.get_mut(&node.to_string()).unwrap()
    }

    fn settle(&mut self) {
        for _ in 0..20 {
            let before = self.cloud.records.clone();
            self.exchange();
            if self.cloud.records == before {
                return;
            }
        }
        panic!("the site does not come to rest: {:?}", self.cloud.records);
    }

    fn exchange(&mut self) {
        for (name, write) in plan(&self.cloud).writes {
            match write {
                Write::Create(grant) | Write::Update(grant) => {
                    let record = self.cloud.records.entry(name).or_default();
                    record.grant = grant;
                    record.generation += 1;
                }
                Write::Delete | Write::DeleteIfNodeIsGone => drop(self.cloud.records.remove(&name)),
            }
        }
        for (index, hub) in self.hubs.iter_mut().enumerate() {
            let name = index.to_string();
            let connected = self.cloud.nodes.get(&name).is_some_and(|it| it.connected);
            hub.handle_time(self.now, connected);
            if let Some(record) = self.cloud.records.get_mut(&name).filter(|_| connected) {
                hub.handle_node(Some("uid"));
                hub.handle_record(Some(record));
                hub.handle_pods(&self.listed);
                record.report = hub.poll_report();
            }
        }
    }

    fn pass(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.settle();
    }

    fn add(&mut self, node: usize, name: &str, container: &str) -> Result<Vec<IpAddr>, Refusal> {
        let ip_configs = self.hubs[node].add(AddRequest {
            attachment: attachment(container),
            pod: Some(pod(name)),
            netns: Some(container.into()),
        });
        self.settle();
        Ok(ip_configs?
            .iter()
            .map(|ip_config| ip_config.address)
            .collect())
    }

    fn granted(&self, node: usize) -> &BTreeSet<IpAddr> {
        &self.cloud.records[&node.to_string()].grant.granted
    }

    /// Used, warm and cooling IPv4 addresses.
    fn counts(&self, node: usize) -> (u32, u32, u32) {
        let counts = self.hubs[node].counts(Family::V4);
        (counts.used, counts.warm, counts.cooling)
    }
}
