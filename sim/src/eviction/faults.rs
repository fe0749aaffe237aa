//! The faults, and a seeded schedule of them.

use super::api::POOLS;
use super::bad_links::Link;
use super::control_plane::Outage;
use super::world::{Event, Ms, SECOND, World};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Draws one of the others.
    Any,
    Cut(usize),
    Heal(usize),
    /// The pools have `spec.relay`, or no longer.
    Relays(bool),
    /// The node finds a relay, or loses it.
    Relayed(usize, Option<usize>),
    Slow(usize, bool),
    Link(usize, Link),
    Outage(Outage),
    OutageEnds,
    BackUpEtcd,
    RestoreEtcd,
    /// An admission policy refuses updates to one of the node's pods, or no longer does.
    RefusePod(usize, bool),
    /// The peer port of this node is closed, or that of none.
    Firewall(Option<usize>),
    PowerOff(usize),
    PowerOn(usize),
    KillHub(usize),
    StartHub(usize),
    FreezeHub(usize, Ms),
    WipeDisk(usize),
    KubeletDead(usize, bool),
    ClockError(usize, i64),
    /// The node's backend fails its probe, or recovers.
    Probe(usize),
    Move(usize, Option<usize>),
    /// Nodes whose bit differs cannot reach each other.
    SplitLan(u128),
    BlockOneWay(usize, usize),
    RejoinLan,
    RoughLan(bool),
    KillController,
    StartController,
    /// The standby takes over when the leader's lease has run out.
    HandOver(bool),
    EndAll,
}

impl World {
    /// Schedules faults by the seed. Now and then they begin before the pool has formed.
    pub fn plan_faults(&mut self) {
        let span = 8 * self.timings.interval + 80 * SECOND;
        let start = self.timings.formed() * u64::from(self.rng.u8(..10) > 0);
        for _ in 0..self.rng.usize(1..=14) {
            let at = start + self.rng.u64(..span * 2 / 3);
            self.after(at, Event::Fault(Fault::Any));
        }
        self.faults_end = start + span;
    }

    /// Starts `fault` now and `end` after `span`, or leaves that to [`Fault::EndAll`].
    pub fn during(&mut self, span: Ms, fault: Fault, end: Fault) {
        self.inject(fault);
        self.after(span, Event::Fault(end));
    }

    fn draw(&mut self) {
        let size = self.names.len();
        let leader = (0..size)
            .find(|node| self.leads(*node))
            .filter(|_| self.rng.u8(..3) == 0);
        let node = leader.unwrap_or(self.rng.usize(..size));
        let longest = [3, 15, 60, 200][self.rng.usize(..4)] * SECOND;
        let span = self.rng.u64(100..longest);
        if self.setup.has_bad_links && self.rng.bool() {
            return self.draw_bad_link(node, span);
        }
        match self.rng.u8(..34) {
            0..5 => self.during(span, Fault::Cut(node), Fault::Heal(node)),
            5..8 => self.cut_nearly_all(node, span),
            8..11 => self.during(span, Fault::PowerOff(node), Fault::PowerOn(node)),
            11 => self.during(span, Fault::KillHub(node), Fault::StartHub(node)),
            12 => self.inject(Fault::FreezeHub(node, span.min(30 * SECOND))),
            13 => self.during(
                span,
                Fault::KubeletDead(node, true),
                Fault::KubeletDead(node, false),
            ),
            14 => self.during(
                span.min(2 * SECOND),
                Fault::WipeDisk(node),
                Fault::StartHub(node),
            ),
            15 => {
                let days = if self.rng.bool() { 1 } else { -1 };
                self.during(
                    span,
                    Fault::ClockError(node, days),
                    Fault::ClockError(node, 0),
                );
            }
            16 => {
                let pool = Some(self.rng.usize(..=POOLS.len())).filter(|pool| *pool < POOLS.len());
                self.during(span, Fault::Move(node, pool), Fault::Move(node, Some(0)));
            }
            17 => {
                let sides = self.rng.u128(..);
                self.during(span, Fault::SplitLan(sides), Fault::RejoinLan);
            }
            18 => {
                let to = self.rng.usize(..size);
                self.during(span, Fault::BlockOneWay(node, to), Fault::RejoinLan);
            }
            19 => self.during(span, Fault::RoughLan(true), Fault::RoughLan(false)),
            20 => self.during(span, Fault::Slow(node, true), Fault::Slow(node, false)),
            21 => self.flap(node),
            24..27 => self.during(span, Fault::Probe(node), Fault::Probe(node)),
            27 => self.during(
                span,
                Fault::RefusePod(node, true),
                Fault::RefusePod(node, false),
            ),
            28 => self.during(span, Fault::Firewall(Some(node)), Fault::Firewall(None)),
            29 => self.during(span, Fault::Outage(Outage::Unreachable), Fault::OutageEnds),
            32.. => {
                self.during(span * 2, Fault::Relays(true), Fault::Relays(false));
                self.cut_nearly_all(node, span);
            }
            _ if !self.truth.controller_has_rested(self.now) => {}
            30 => self.during(span, Fault::Outage(Outage::AllFrozen), Fault::OutageEnds),
            31 => self.during(span, Fault::BackUpEtcd, Fault::RestoreEtcd),
            22 => self.during(
                span.min(5 * SECOND),
                Fault::KillController,
                Fault::StartController,
            ),
            _ => self.during(
                span.min(8 * SECOND),
                Fault::HandOver(true),
                Fault::HandOver(false),
            ),
        }
    }

    /// The site goes dark node by node, or all of it but `spared`, and comes back node by node.
    fn cut_nearly_all(&mut self, spared: usize, span: Ms) {
        let spared = self.rng.bool().then_some(spared);
        let spread = self.rng.u64(1..20 * SECOND);
        for node in (0..self.names.len()).filter(|node| Some(*node) != spared) {
            let (cut, healed) = (
                self.rng.u64(..spread),
                spread + span + self.rng.u64(..spread),
            );
            self.after(cut, Event::Fault(Fault::Cut(node)));
            self.after(healed, Event::Fault(Fault::Heal(node)));
        }
    }

    fn flap(&mut self, node: usize) {
        let mut at = 0;
        for fault in [Fault::Cut(node), Fault::Heal(node)].repeat(5) {
            self.after(at, Event::Fault(fault));
            at += self.rng.u64(500..8 * SECOND);
        }
    }

    pub fn inject(&mut self, fault: Fault) {
        if self.now >= self.faults_end && !matches!(fault, Fault::EndAll) {
            return;
        }
        if !matches!(fault, Fault::Any) {
            self.tally.faults += 1;
            self.trace(format_args!("FAULT {fault:?}"));
            // Hubs may have met since the last step.
            self.survey_earshot();
        }
        if !matches!(fault, Fault::Any | Fault::PowerOff(_) | Fault::Probe(_)) {
            self.truth.last_upset = self.truth.last_upset.max(self.now);
        }
        let size = self.names.len();
        match fault {
            Fault::Probe(node) => self.edges[node].backend.toggle(),
            Fault::Any => self.draw(),
            Fault::Cut(node) => self.set_way(node, true, self.edges[node].relay.via),
            Fault::Heal(node) => self.set_way(node, false, None),
            Fault::Relays(has_relays) => self.has_relays = has_relays,
            Fault::Relayed(node, via) => self.set_way(node, true, via),
            Fault::Slow(node, slow) => self.edges[node].slow = slow,
            Fault::Link(node, link) => self.edges[node].link = link,
            Fault::Outage(outage) => self.begin_outage(outage),
            Fault::OutageEnds => self.end_outage(),
            Fault::BackUpEtcd => self.back_up(),
            Fault::RestoreEtcd if self.truth.controller_has_rested(self.now) => self.restore(),
            Fault::RestoreEtcd => {}
            Fault::RefusePod(node, refuses) => self.edges[node].refuses_pod = refuses,
            Fault::Firewall(node) => self.lan.firewalled = node,
            Fault::PowerOff(node) => {
                if !std::mem::replace(&mut self.edges[node].powered_off, true) {
                    self.edges[node].power_lost = self.now;
                }
                self.stop_hub(node);
            }
            Fault::PowerOn(node) => {
                self.edges[node].powered_off = false;
                self.start_hub(node);
            }
            Fault::KillHub(node) => self.stop_hub(node),
            Fault::StartHub(node) => self.start_hub(node),
            Fault::FreezeHub(node, span) => {
                let until = (self.now + span).min(self.faults_end);
                self.truth.last_upset = self.truth.last_upset.max(until);
                self.edges[node].frozen_until = self.edges[node].frozen_until.max(until);
            }
            Fault::WipeDisk(node) => {
                self.stop_hub(node);
                self.edges[node].disk = None;
                self.edges[node].certified = false;
                self.promise.disk_wiped(node);
            }
            Fault::KubeletDead(node, dead) => self.edges[node].kubelet_dead = dead,
            Fault::ClockError(node, days) => {
                let edge = &mut self.edges[node];
                (edge.clock_error_days, edge.clock_has_jumped) = (days, true);
                if self.stock.has_seen_later(node, self.api.leases[node].time) {
                    self.stock.forget(node);
                }
            }
            Fault::Move(node, pool) => self.write_node(node, |object| object.pool = pool),
            Fault::SplitLan(sides) => {
                let pairs = (0..size).flat_map(|a| (0..size).map(move |b| (a, b)));
                let apart = pairs.filter(|(a, b)| (sides >> a ^ sides >> b) & 1 == 1);
                apart.for_each(|(from, to)| self.lan.block(from, to));
            }
            Fault::BlockOneWay(from, to) => self.lan.block(from, to),
            Fault::RejoinLan => self.lan.rejoin(),
            Fault::RoughLan(rough) => self.lan.rough = rough,
            Fault::KillController => self.controller.running = false,
            Fault::StartController => self.start_controller(),
            Fault::HandOver(pending) => self.controller.standby = pending,
            Fault::EndAll => self.end_all(),
        }
        self.survey();
    }

    fn end_all(&mut self) {
        self.end_outage();
        self.lan.firewalled = None;
        self.lan.rejoin();
        self.lan.rough = false;
        self.controller.standby = false;
        if !self.controller.running {
            self.start_controller();
        }
        for node in 0..self.names.len() {
            let edge = &mut self.edges[node];
            (edge.link, edge.is_hubless, edge.refuses_pod) = (Link::Sound, false, false);
            (edge.slow, edge.powered_off, edge.kubelet_dead) = (false, false, false);
            self.set_way(node, false, None);
            self.start_hub(node);
        }
    }
}
