//! Hubs joined on virtual time by a LAN that delivers at once, or not at all.

use std::sync::Arc;
use std::time::Duration;

use crate::Moment;
use crate::pool::*;

pub const CONNECTED: Access = Access {
    uplink: true,
    identity: true,
    roster_current: true,
};
pub const CUT_OFF: Access = Access {
    uplink: false,
    identity: true,
    roster_current: false,
};
const INTERVAL: Duration = Duration::from_secs(10);

pub fn name(index: usize) -> NodeName {
    format!("edge-{index:03}").as_str().into()
}

pub fn roster(epoch: u64, members: impl IntoIterator<Item = usize>) -> Arc<Roster> {
    let members = members
        .into_iter()
        .enumerate()
        .map(|(position, index)| Member {
            name: name(index),
            addresses: Vec::new(),
            voter: position < 5,
        });
    Arc::new(Roster::new("site".into(), epoch, members.collect()).unwrap())
}

pub struct Host {
    pub hub: PoolHub,
    pub saved: Option<Saved>,
    pub powered: bool,
    pub kubelet: bool,
    /// Whether the kubelet's port answers although `powered` or `kubelet` is false.
    pub port_answers: bool,
    pub uplink: bool,
    pub writes_fail: bool,
    pub segment: u8,
}

pub struct Site {
    pub now: Moment,
    pub hosts: Vec<Host>,
    /// When, by whom, for whom.
    pub renewals: Vec<(Moment, usize, usize)>,
    pub messages: usize,
    pub saves: usize,
    pub knocks: usize,
    ticks: u32,
}

pub fn hub(now: Moment, index: usize, saved: Option<Saved>, seed: u64) -> PoolHub {
    let logger = slog::Logger::root(slog::Discard, slog::o!());
    PoolHub::new(now, name(index), saved, seed, logger)
}

impl Site {
    /// A connected pool that has had time to elect a leader.
    pub fn settled(size: usize) -> Self {
        let now = Moment::default();
        let host = |index| {
            let mut hub = hub(now, index, None, index as u64);
            hub.handle_access(now, CONNECTED);
            hub.handle_roster(now, Some(roster(1, 0..size)));
            Host {
                hub,
                saved: None,
                powered: true,
                kubelet: true,
                port_answers: false,
                uplink: true,
                writes_fail: false,
                segment: 0,
            }
        };
        let hosts = (0..size).map(host).collect();
        let mut site = Self {
            now,
            hosts,
            renewals: Vec::new(),
            messages: 0,
            saves: 0,
            knocks: 0,
            ticks: 0,
        };
        site.run(20);
        assert_eq!(site.leaders(), [0]);
        site
    }

    pub fn set_uplink(&mut self, index: usize, up: bool) {
        let host = &mut self.hosts[index];
        host.uplink = up;
        host.hub
            .handle_access(self.now, if up { CONNECTED } else { CUT_OFF });
    }

    pub fn restart(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        host.hub = hub(
            self.now,
            index,
            host.saved.clone(),
            u64::from(self.ticks) + 1000 * index as u64,
        );
        host.powered = true;
        let up = host.uplink;
        self.set_uplink(index, up);
    }

    pub fn publish(&mut self, roster: &Arc<Roster>) {
        for host in self.hosts.iter_mut().filter(|host| host.uplink) {
            host.hub.handle_roster(self.now, Some(roster.clone()));
        }
    }

    pub fn leaders(&self) -> Vec<usize> {
        let leads = |index: &usize| {
            let host = &self.hosts[*index];
            host.powered && host.hub.leader() == Some(&name(*index))
        };
        (0..self.hosts.len()).filter(leads).collect()
    }

    pub fn delegates_for(&self, node: usize) -> Vec<usize> {
        let mut delegates: Vec<_> = self
            .renewals
            .iter()
            .filter(|r| r.2 == node)
            .map(|r| r.1)
            .collect();
        delegates.dedup();
        delegates
    }

    /// The longest time without a delegated renewal for `node`, from `since` to now.
    pub fn longest_gap(&self, node: usize, since: Moment) -> Duration {
        let renewed = self.renewals.iter().filter(|r| r.2 == node).map(|r| r.0);
        let times: Vec<_> = [since]
            .into_iter()
            .chain(renewed)
            .chain([self.now])
            .collect();
        times
            .windows(2)
            .map(|pair| pair[1].since(pair[0]))
            .max()
            .unwrap()
    }

    pub fn run(&mut self, seconds: u32) {
        (0..seconds * 5).for_each(|_| self.tick());
    }

    pub fn tick(&mut self) {
        self.now = self.now + TICK;
        self.ticks += 1;
        for host in self.hosts.iter_mut().filter(|host| host.powered) {
            if host.kubelet && self.ticks.is_multiple_of(50) {
                let outcome = if host.uplink {
                    Outcome::Stored
                } else {
                    Outcome::NotStored
                };
                host.hub.handle_attempt(Attempt {
                    at: self.now,
                    wall_clock_micros: 0,
                    interval: INTERVAL,
                    outcome,
                });
            }
            host.hub.handle_tick(self.now);
        }
        while (0..self.hosts.len())
            .filter(|index| self.carry_out(*index))
            .count()
            > 0
        {}
        for from in 0..self.hosts.len() {
            for to in self.hosts[from].hub.poll_knocks(self.now) {
                self.knocks += 1;
                if self.hosts[index_of(&to)].port_answers {
                    self.hosts[from].hub.handle_knock_answered(self.now, &to);
                }
            }
        }
    }

    fn reachable(&mut self, from: usize, to: &NodeName) -> Option<usize> {
        self.messages += 1;
        let to = index_of(to);
        (self.hosts[to].powered && self.hosts[to].segment == self.hosts[from].segment).then_some(to)
    }

    fn carry_out(&mut self, from: usize) -> bool {
        let Some(output) = self.hosts[from].hub.poll_output() else {
            return false;
        };
        match output {
            Output::Save(saved) => {
                self.saves += 1;
                let on_disk = serde_json::to_string(&saved).unwrap();
                self.hosts[from].saved = serde_json::from_str(&on_disk).unwrap();
            }
            Output::Raft(to, message) => {
                if let Some(to) = self.reachable(from, &to) {
                    self.hosts[to]
                        .hub
                        .handle_raft(self.now, &name(from), &message)
                        .ok();
                }
            }
            Output::Call(to, call) => {
                if let Some(to) = self.reachable(from, &to) {
                    let nonce = call.nonce;
                    let reply = self.hosts[to].hub.handle_call(self.now, &name(from), call);
                    self.hosts[from]
                        .hub
                        .handle_reply(self.now, &name(to), nonce, reply);
                }
            }
            Output::Renew(delegation) => {
                let stored = !self.hosts[from].writes_fail;
                if stored {
                    self.renewals
                        .push((self.now, from, index_of(&delegation.node)));
                }
                self.hosts[from]
                    .hub
                    .handle_renewal_ended(&delegation, stored);
            }
        }
        true
    }
}

fn index_of(name: &NodeName) -> usize {
    name.as_str()["edge-".len()..].parse().unwrap()
}
