//! One run: a stormy spell, a calm one, and then the end of all pods and pools.

use std::time::Duration;

use fastrand::Rng;
use holdfast_core::Moment;
use holdfast_core::ipam::{Book, Member, Pod, Ranges, Settings, Targets};

use super::api::Api;
use super::controller::Controller;
use super::host::{Host, Workload};
use super::{Mistake, checks};

const TICK: Duration = Duration::from_millis(250);
const STORM_TICKS: u64 = 1600;
const CALM_TICKS: u64 = 200;
/// A calm spell that has not come to rest after this many rounds never will. The hub's slowest
/// timer, for pods found after a lost book, takes seven.
const CALM_ROUNDS: u32 = 16;
const COOL_DOWN: Duration = Duration::from_secs(5);
const POOLS: [&str; 2] = ["north", "south"];
const RANGES: [&[&str]; 5] = [
    &["10.1.0.0/28"],
    &["10.1.0.0/29"],
    &["10.1.0.0/27", "fd00::/64"],
    &["10.1.0.8/29", "10.2.0.0/29"],
    &["fd00::/124"],
];

/// The clock, the dice, and how badly the network behaves.
pub struct Weather {
    pub random: Rng,
    pub tick: u64,
    pub mistake: Option<Mistake>,
    stormy: bool,
}

impl Weather {
    pub fn now(&self) -> Moment {
        Moment::after_origin(TICK * self.tick as u32)
    }

    pub fn has_cooled(&self, since: u64) -> bool {
        TICK * (self.tick + 1 - since) as u32 >= COOL_DOWN
    }

    pub fn chance(&mut self, one_in: u32) -> bool {
        self.random.u32(..one_in) == 0
    }

    /// Where a watch that was at `seen` is a tick later.
    pub fn catch_up(&mut self, seen: usize, latest: usize) -> usize {
        let stormy = self.stormy;
        match stormy {
            true if self.chance(2) => seen,
            true => self.random.usize(seen..=latest),
            false => latest,
        }
    }

    /// When a write sent now arrives. A few take as long as a frozen sender would.
    pub fn arrival(&mut self) -> u64 {
        let stormy = self.stormy;
        let longest = match stormy {
            true if self.chance(10) => 200,
            true => 4,
            false => 1,
        };
        self.tick + self.random.u64(1..=longest)
    }
}

pub struct World {
    pub history: Vec<String>,
    weather: Weather,
    api: Api,
    controllers: [Controller; 2],
    hosts: Vec<Host>,
}

impl World {
    pub fn new(seed: u64, mistake: Option<Mistake>) -> Self {
        let mut world = Self {
            history: Vec::new(),
            weather: Weather {
                random: Rng::with_seed(seed),
                tick: 0,
                mistake,
                stormy: true,
            },
            api: Api::default(),
            controllers: Default::default(),
            hosts: Vec::new(),
        };
        for index in 0..world.weather.random.usize(2..=4) {
            world.hosts.push(Host {
                name: format!("edge-{index}"),
                ..Host::default()
            });
            world.register(index, Some(POOLS[0]));
        }
        for pool in POOLS {
            let what = world.configure(pool);
            world.history.push(what);
        }
        world.api.commit();
        world
    }

    pub fn second(&self) -> u64 {
        (TICK * self.weather.tick as u32).as_secs()
    }

    pub fn run(&mut self) -> Result<(), String> {
        for _ in 0..STORM_TICKS {
            if self.weather.chance(8)
                && let Some(what) = self.disturb()
            {
                self.history.push(format!("{} s: {what}", self.second()));
                self.api.commit();
            }
            self.step()?;
        }
        self.weather.stormy = false;
        for index in 0..self.hosts.len() {
            self.set_cut(index, false);
            if !self
                .api
                .current
                .node_uids
                .contains_key(&self.hosts[index].name)
            {
                self.register(index, Some(POOLS[0]));
            }
        }
        self.come_to_rest(checks::at_rest)?;

        self.api.current.snapshot.pools.clear();
        let workloads = self.hosts.iter_mut().flat_map(|it| &mut it.workloads);
        workloads.for_each(|workload| workload.deleted = true);
        self.come_to_rest(|api, _| match api.current.snapshot.records.iter().next() {
            Some((node, record)) => Err(format!("{node} leaked {:?}", record.grant.granted)),
            None => Ok(()),
        })
    }

    fn come_to_rest(
        &mut self,
        check: fn(&Api, &[Host]) -> Result<(), String>,
    ) -> Result<(), String> {
        self.api.commit();
        let mut outcome = Ok(());
        for _ in 0..CALM_ROUNDS {
            let revision = self.api.revision();
            (0..CALM_TICKS).try_for_each(|_| self.step())?;
            outcome = check(&self.api, &self.hosts);
            if outcome.is_ok() && revision != self.api.revision() {
                outcome = Err("the writes never end".into());
            }
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn step(&mut self) -> Result<(), String> {
        self.weather.tick += 1;
        self.api.deliver(self.weather.tick);
        for controller in &mut self.controllers {
            controller.step(&mut self.api, &mut self.weather);
        }
        for host in &mut self.hosts {
            let refusals = host.refusals;
            host.step(&mut self.api, &mut self.weather)?;
            if refusals == 0 && host.refusals > 0 {
                self.history
                    .push(format!("a pod is refused on {}", host.name));
            }
        }
        checks::always(&self.api, &self.hosts)
    }

    /// Makes one thing happen, and says what.
    fn disturb(&mut self) -> Option<String> {
        let index = self.weather.random.usize(..self.hosts.len());
        let pool = self.weather.random.choice(POOLS)?;
        let (weather, host) = (&mut self.weather, &mut self.hosts[index]);
        let name = host.name.clone();
        let workload = weather.random.choice(0..host.workloads.len());
        let registered = self.api.current.node_uids.contains_key(&name);
        Some(match weather.random.u32(..200) {
            _ if !registered && weather.chance(2) => {
                self.register(index, Some(pool));
                format!("{name} registers in {pool}")
            }
            0..55 if !host.cut && host.workloads.len() < 6 => {
                let pod = format!("pod-{}", weather.tick);
                host.workloads.push(new_workload(&pod));
                format!("{pod} starts on {name}")
            }
            55..90 => {
                host.workloads[workload?].deleted = true;
                format!("{} ends", host.workloads[workload?].pod.name)
            }
            90..120 => {
                let del = weather.chance(2);
                host.stop_sandbox(workload?, del, weather);
                format!("{} loses its sandbox", host.workloads[workload?].pod.name)
            }
            120..140 => {
                host.hub = None;
                format!("the hub of {name} crashes")
            }
            140..146 => {
                host.hub = None;
                (0..host.workloads.len()).for_each(|it| host.stop_sandbox(it, false, weather));
                format!("{name} reboots")
            }
            146..149 => {
                (host.hub, host.disk) = (None, Book::default());
                host.waive_promises();
                format!("{name} loses its book")
            }
            149..169 => {
                let cut = !host.cut && weather.chance(2);
                self.set_cut(index, cut);
                format!("{name} is {}", if cut { "cut off" } else { "connected" })
            }
            169..177 => {
                let replica = weather.random.usize(..2);
                self.controllers[replica].frozen_until = weather.tick + weather.random.u64(..300);
                format!("controller {replica} freezes")
            }
            177..185 => {
                // Another API server, which lags.
                host.seen = host.seen.saturating_sub(weather.random.usize(..80));
                host.lags_until = weather.tick + weather.random.u64(..120);
                format!("{name} reads from the past")
            }
            185..193 => self.configure(pool),
            193..197 => {
                let member = self.api.current.snapshot.nodes.get_mut(&name)?;
                member.pool = Some(pool.into()).filter(|_| !weather.chance(4));
                format!("{name} moves to {:?}", member.pool)
            }
            197.. => {
                self.api.current.node_uids.remove(&name);
                self.api.current.snapshot.nodes.remove(&name);
                format!("the Node {name} is deleted")
            }
            _ => return None,
        })
    }

    fn register(&mut self, index: usize, pool: Option<&str>) {
        let (host, state) = (&self.hosts[index], &mut self.api.current);
        let member = Member {
            pool: pool.map(str::to_owned),
            connected: !host.cut,
        };
        state.snapshot.nodes.insert(host.name.clone(), member);
        let uid = self.weather.tick.to_string();
        state.node_uids.insert(host.name.clone(), uid);
    }

    fn set_cut(&mut self, index: usize, cut: bool) {
        let host = &mut self.hosts[index];
        host.cut = cut;
        if let Some(member) = self.api.current.snapshot.nodes.get_mut(&host.name) {
            member.connected = !cut;
        }
    }

    fn configure(&mut self, pool: &str) -> String {
        let random = &mut self.weather.random;
        let texts = RANGES[random.usize(..RANGES.len())];
        let texts: Vec<String> = texts.iter().map(|&it| it.into()).collect();
        let targets = Targets {
            warm: random.u32(0..5),
            minimum: random.u32(0..6),
            capacity: random.u32(3..12),
        };
        let settings = Ranges::parse(&texts, &[], None).map(|ranges| Settings {
            pool: pool.into(),
            ranges,
            targets,
            cool_down: COOL_DOWN,
        });
        let pools = &mut self.api.current.snapshot.pools;
        pools.extend(settings.map(|it| (pool.into(), it)));
        format!("{pool} has {texts:?} and {targets:?}")
    }
}

fn new_workload(name: &str) -> Workload {
    Workload {
        pod: Pod {
            namespace: "default".into(),
            name: name.into(),
            uid: Some(name.into()),
        },
        deleted: false,
        sandbox: None,
        promised: Vec::new(),
        reported: Vec::new(),
        next_attempt: 0,
    }
}
