//! A pool's replicas of the site's log, their LAN, their disks, the cloud, and a candidate on each node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::Moment;
use holdfast_core::pool::NodeName;
use holdfast_core::site_log::{
    Claim, Cloud, Grants, Lease, Message, Operation, Output, Record, Reply, Saved, SiteLog, TICK,
    TieBreak,
};

use super::Plant;
use super::elector::Elector;
use super::history::{Call, Exchange, Outcome, Sighting};

pub const DURATION: Duration = Duration::from_secs(8);
const RETRY: Duration = Duration::from_secs(1);
const KEY: &str = "shop/till";

enum Event {
    Tick,
    Candidate,
    Message(usize, Message),
    /// A version of the `NodePool` reaches the hub.
    Cloud(u64, Cloud),
    /// The hub's write on that version reaches the cloud.
    TieBreak(u64, TieBreak),
}

#[derive(Default)]
pub struct Host {
    pub log: Option<SiteLog>,
    pub disk: Option<Saved>,
    pub disk_fails: bool,
    pub is_frozen: bool,
    pub has_uplink: bool,
    pub segment: u8,
    /// It hears nothing on the LAN, though it is heard.
    pub is_deaf: bool,
    run: u64,
    booted: Duration,
    cloud_version: u64,
    writes_until: Duration,
    elector: Option<Elector>,
    asking: Option<(u64, Duration, Call)>,
}

pub struct World {
    pub now: Duration,
    pub rng: fastrand::Rng,
    pub hosts: Vec<Host>,
    pub cloud: Cloud,
    /// The share of messages that are lost, and as many are late.
    pub loss: f32,
    pub history: Vec<Exchange>,
    /// When the log went on without a quorum of its voters.
    pub refounded: Vec<Duration>,
    pub saves: usize,
    pub cloud_writes: usize,
    cloud_version: u64,
    plant: Option<Plant>,
    /// By time and order of arrival: the host, its run, and what happens.
    events: BTreeMap<(Duration, u64), (usize, u64, Event)>,
    serial: u64,
}

pub fn name(index: usize) -> NodeName {
    format!("n{index}").as_str().into()
}

impl World {
    pub fn new(seed: u64, size: usize, plant: Option<Plant>) -> Self {
        let claim = Claim {
            id: "1".into(),
            returning: false,
        };
        let grants = Grants {
            serial: 1,
            namespaces: [("shop".into(), claim)].into(),
            leases: BTreeMap::new(),
        };
        let mut world = Self {
            now: Duration::ZERO,
            rng: fastrand::Rng::with_seed(seed),
            hosts: Vec::new(),
            cloud: Cloud {
                grants: Arc::new(grants),
                ..Cloud::default()
            },
            loss: 0.0,
            history: Vec::new(),
            refounded: Vec::new(),
            saves: 0,
            cloud_writes: 0,
            cloud_version: 0,
            plant,
            events: BTreeMap::new(),
            serial: 0,
        };
        world.cloud.members = (0..size).map(name).collect();
        (0..size).for_each(|_| world.add_host());
        world
    }

    pub fn add_host(&mut self) {
        let index = self.hosts.len();
        self.hosts.push(Host::default());
        self.cloud.members.insert(name(index));
        self.hosts[index].has_uplink = true;
        self.boot(index);
        self.publish();
    }

    pub fn power_off(&mut self, index: usize) {
        self.finish(index, Outcome::Unknown);
        let host = &mut self.hosts[index];
        (host.log, host.run, host.is_frozen) = (None, 0, false);
    }

    pub fn boot(&mut self, index: usize) {
        self.power_off(index);
        let (run, host) = (self.rng.u64(1..), &mut self.hosts[index]);
        let mut log = SiteLog::new(Moment::default(), name(index), host.disk.clone(), run);
        log.handle_members(self.cloud.members.clone());
        let patience = match self.plant {
            Some(Plant::TakesEarly) => DURATION / 2,
            _ => DURATION,
        };
        host.elector = Some(Elector::new(format!("n{index}-{run:x}"), patience));
        (host.log, host.run, host.booted, host.cloud_version) = (Some(log), run, self.now, 0);
        let phase = TICK.mul_f32(self.rng.f32());
        self.schedule(phase, index, Event::Tick);
        self.schedule(phase * 5, index, Event::Candidate);
        self.set_uplink(index, self.hosts[index].has_uplink);
    }

    pub fn set_uplink(&mut self, index: usize, up: bool) {
        self.hosts[index].has_uplink = up;
        let cloud = up.then(|| self.cloud.clone());
        self.hosts[index].cloud_version = self.cloud_version;
        self.drive(index, |log, now| log.handle_cloud(now, cloud));
    }

    /// The `NodePool` has changed. Members hear of members from each other too.
    pub fn publish(&mut self) {
        self.cloud_version += 1;
        for index in 0..self.hosts.len() {
            let (members, delay) = (self.cloud.members.clone(), self.cloud_delay());
            self.drive(index, |log, _| log.handle_members(members));
            self.schedule(
                delay,
                index,
                Event::Cloud(self.cloud_version, self.cloud.clone()),
            );
        }
    }

    pub fn run_for(&mut self, span: Duration) {
        let end = self.now + span;
        while let Some(next) = self.events.first_entry().filter(|it| it.key().0 <= end) {
            let ((at, _), (index, run, event)) = next.remove_entry();
            self.now = at;
            let host = &self.hosts[index];
            match event {
                Event::TieBreak(version, new) => self.write_tie_break(index, version, new),
                _ if host.run != run || host.log.is_none() => {}
                _ if host.is_frozen => self.schedule(TICK * 2, index, event),
                Event::Tick => {
                    self.schedule(TICK, index, Event::Tick);
                    self.drive(index, SiteLog::handle_tick);
                }
                Event::Candidate => self.ask(index),
                Event::Message(from, message) => {
                    self.drive(index, |log, now| {
                        log.handle_message(now, &name(from), message)
                    });
                }
                Event::Cloud(version, cloud) if host.has_uplink && version > host.cloud_version => {
                    self.hosts[index].cloud_version = version;
                    self.drive(index, |log, now| log.handle_cloud(now, Some(cloud)));
                }
                Event::Cloud(..) => {}
            }
        }
        self.now = end;
    }

    /// The clients that have held the Lease since then.
    pub fn holders_since(&self, since: Duration) -> BTreeSet<&str> {
        let won = self.history.iter().filter(|it| {
            matches!((&it.call, &it.outcome), (Call::Take(..), Outcome::Shown(_)))
                && it.ended >= since
        });
        won.map(|it| it.client.as_str()).collect()
    }

    fn schedule(&mut self, delay: Duration, index: usize, event: Event) {
        self.serial += 1;
        let event = (index, self.hosts[index].run, event);
        self.events.insert((self.now + delay, self.serial), event);
    }

    fn cloud_delay(&mut self) -> Duration {
        let most = if self.rng.f32() < self.loss {
            4000
        } else {
            100
        };
        Duration::from_millis(self.rng.u64(10..most))
    }

    fn write_tie_break(&mut self, index: usize, version: u64, new: TieBreak) {
        if self.plant == Some(Plant::TrustsItsOwnWrite) {
            let mut cloud = self.cloud.clone();
            cloud.tie_break = Some(new.clone());
            if new.term.number > 1 || new.position.stored > 0 {
                return self.drive(index, |log, now| log.handle_cloud(now, Some(cloud)));
            }
        }
        if version == self.cloud_version {
            let generation = |it: &TieBreak| it.term.generation;
            if (self.cloud.tie_break.as_ref()).is_some_and(|it| generation(it) < generation(&new)) {
                self.refounded.push(self.now);
            }
            (self.cloud.tie_break, self.cloud_writes) = (Some(new), self.cloud_writes + 1);
            self.publish();
        }
    }

    fn drive(&mut self, index: usize, input: impl FnOnce(&mut SiteLog, Moment)) {
        let now = Moment::after_origin(self.now - self.hosts[index].booted);
        let Some(mut log) = self.hosts[index].log.take() else {
            return;
        };
        input(&mut log, now);
        while let Some(output) = log.poll_output() {
            match output {
                Output::Save(saved) => {
                    let is_lost = self.plant == Some(Plant::NeverSyncs) && self.rng.u8(..4) > 0;
                    let host = &mut self.hosts[index];
                    if !host.disk_fails && (!is_lost || host.disk.is_none()) {
                        (host.disk, self.saves) = (Some(saved), self.saves + 1);
                    }
                    log.handle_saved(now, !host.disk_fails);
                }
                Output::Send(to, message) => self.send(index, &to, message),
                Output::Answer(id, reply) => self.answer(index, id, reply),
                Output::TieBreak(new) if self.now >= self.hosts[index].writes_until => {
                    let (delay, version) = (self.cloud_delay(), self.hosts[index].cloud_version);
                    self.hosts[index].writes_until = self.now + delay * 2;
                    self.schedule(delay, index, Event::TieBreak(version, new));
                }
                Output::TieBreak(_) => {}
            }
        }
        self.hosts[index].log = Some(log);
    }

    fn send(&mut self, from: usize, to: &NodeName, message: Message) {
        let Some(to) = to.as_str().get(1..).and_then(|it| it.parse::<usize>().ok()) else {
            return;
        };
        let Some(receiver) = self.hosts.get(to) else {
            return;
        };
        let is_heard = self.hosts[from].segment == receiver.segment && !receiver.is_deaf;
        if is_heard && self.rng.f32() >= self.loss {
            let most = if self.rng.f32() < self.loss {
                3_000_000
            } else {
                5000
            };
            let delay = Duration::from_micros(self.rng.u64(100..most));
            self.schedule(delay, to, Event::Message(from, message));
        }
    }

    fn client(&self, index: usize) -> String {
        format!("n{index}-{:x}", self.hosts[index].run)
    }

    fn ask(&mut self, index: usize) {
        let (holder, now, host) = (self.client(index), self.now, &mut self.hosts[index]);
        let (Some(elector), Some(log)) = (&host.elector, &mut host.log) else {
            return;
        };
        let call = elector.next(now, format!("{now:?}"));
        let lease = |renewed: &String| Lease {
            rest: holder.as_str().into(),
            holder: holder.clone(),
            seconds: DURATION.as_secs() as u32,
            renewed: renewed.clone(),
        };
        let operation = match &call {
            Call::Read => Operation::Get(KEY.into()),
            Call::Take(None, at) => Operation::Create(KEY.into(), holder.clone(), lease(at)),
            Call::Take(Some(version), at) => Operation::Update(KEY.into(), *version, lease(at)),
        };
        let local = log.committed().map(|(_, it)| it.records.get(KEY).cloned());
        let local = local.filter(|_| call == Call::Read && self.plant == Some(Plant::ReadsLocally));
        let id = log.handle_operation(Moment::after_origin(now - host.booted), operation);
        host.asking = Some((id, now, call));
        if let Some(record) = local {
            self.answer(index, id, Reply::Record(record));
        }
        self.drive(index, |_, _| {});
    }

    fn answer(&mut self, index: usize, id: u64, reply: Reply) {
        let sighting = |record: Arc<Record>| Sighting {
            version: record.version,
            holder: record.lease.holder.clone(),
            renewed: record.lease.renewed.clone(),
        };
        let outcome = match reply {
            Reply::Record(record) => Outcome::Shown(record.map(sighting)),
            Reply::Conflict => Outcome::Conflict,
            _ => Outcome::Unknown,
        };
        if (self.hosts[index].asking.as_ref()).is_some_and(|it| it.0 == id) {
            let is_at_once = self.finish(index, outcome);
            let pause = if is_at_once { RETRY / 1000 } else { RETRY };
            self.schedule(pause, index, Event::Candidate);
        }
    }

    /// Says whether the candidate asks again at once.
    fn finish(&mut self, index: usize, outcome: Outcome) -> bool {
        let (client, host) = (self.client(index), &mut self.hosts[index]);
        let Some(((_, began, call), elector)) = host.asking.take().zip(host.elector.as_mut())
        else {
            return false;
        };
        let is_at_once = elector.handle(self.now, &call, &outcome);
        self.history.push(Exchange {
            client,
            began,
            ended: self.now,
            call,
            outcome,
        });
        is_at_once
    }
}
