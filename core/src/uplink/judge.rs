//! Decides which address of the API server to use, if any.

use std::collections::VecDeque;
use std::time::Duration;

use super::cause::Cause;
use super::messages::{Doubt, Finding, Output, Probe, State};
use super::probes::Probes;
use super::relay::Recovery;
use super::timeouts::Timeouts;
use super::trial::{Rest, Trial};
use crate::Moment;

const PROBES_PER_TRIAL: u32 = 8;
const SEARCH_SPACING: Duration = Duration::from_millis(1500);
/// An address that answers badly costs bytes at each probe, so a long outage slows down to this.
const SLOWEST_SEARCH: Duration = Duration::from_secs(6);
/// Peers are probed in two places, so that one can be in use while another is tried.
const RELAYS: usize = 2;
const RECOVERY_SPACING: Duration = Duration::from_secs(3);

#[derive(Debug)]
enum Phase {
    /// It gives up at the given moment, unless a TCP connection has opened by then.
    Starting(Trial, Moment),
    Direct(usize, Option<Trial>),
    Down(Moment),
}

/// The uplink's state machine.
///
/// A healthy link is never probed. When a real request goes wrong, the address is put on trial:
/// probes run side by side, each independent of the others' lost packets, so a lossy link or one
/// failing request passes and a useless link fails in a fixed time. The way back is the same probe,
/// so what took the link down keeps it down.
///
/// A way through a peer is one more address, which gives way once the node's own has been steady.
///
/// After any `handle_*` method, call [`Self::poll_output`] until it returns `None`, and call
/// [`Self::handle_timeout`] at [`Self::poll_timeout`], which may lie in the past.
#[derive(Debug)]
pub struct Judge {
    phase: Phase,
    /// The node's own addresses, and then the relays if there may be any.
    servers: Vec<Probes>,
    /// One for each of the node's own addresses.
    recoveries: Vec<Recovery>,
    timeouts: Timeouts,
    rest: Rest,
    serial: u64,
    /// Probes up to this serial were dropped.
    dropped: u64,
    outputs: VecDeque<Output>,
}

impl Judge {
    /// Looks for a way among `servers` addresses. There is none unless one of them takes a TCP
    /// connection within `time_limit`.
    pub fn new(now: Moment, servers: usize, time_limit: Duration) -> Self {
        Self {
            phase: Phase::Starting(Trial::new(now), now + time_limit),
            servers: vec![Probes::default(); servers],
            recoveries: vec![Recovery::default(); servers],
            timeouts: Timeouts::default(),
            rest: Rest::default(),
            serial: 0,
            dropped: 0,
            outputs: VecDeque::new(),
        }
    }

    /// There are peers that may relay, or there are none.
    pub fn handle_relays(&mut self, now: Moment, are_any: bool) {
        if !are_any && self.is_relayed() {
            self.enter_down(now);
        }
        let places = self.recoveries.len() + if are_any { RELAYS } else { 0 };
        self.servers.resize(places, Probes::default());
    }

    /// A real request has gone wrong. Returns whether the address in use is now on trial.
    pub fn handle_doubt(&mut self, now: Moment, doubt: Doubt) -> bool {
        let Phase::Direct(_, trial) = &mut self.phase else {
            return false;
        };
        if trial.is_none() {
            *trial = self.rest.admit(now, doubt).map(Trial::new);
        }
        trial.is_some()
    }

    /// A request that met silence was answered after all.
    pub fn handle_late_answer(&mut self, now: Moment) {
        if let Phase::Direct(_, Some(trial)) = &mut self.phase {
            trial.handle_late_answer(now, &self.timeouts);
        }
    }

    /// A request that the server answers at once, on an idle connection, took this long.
    pub fn handle_round_trip(&mut self, took: Duration) {
        self.timeouts.record(took);
    }

    /// Some other request took this long, which can only show that the link has become faster.
    pub fn handle_answer(&mut self, took: Duration) {
        if took < self.timeouts.round_trip() / 2 {
            self.timeouts.record(took);
        }
    }

    /// A download from the address in use last made progress `at` that moment.
    pub fn handle_progress(&mut self, at: Moment) {
        if let Phase::Direct(_, Some(trial)) = &mut self.phase {
            trial.handle_progress(at);
        }
    }

    /// A probe has news.
    pub fn handle_finding(&mut self, now: Moment, probe: Probe, finding: &Finding) {
        let probes = self.servers.get_mut(probe.server);
        let Some(probes) = probes.filter(|_| probe.serial > self.dropped) else {
            return;
        };
        let is_trial = !matches!(self.phase, Phase::Down(_));
        probes.handle_finding(probe.serial, finding, is_trial);
        if self.is_relayed()
            && let Some(recovery) = self.recoveries.get_mut(probe.server)
        {
            let is_steady = recovery.handle_finding(now, finding);
            // Only what is found during a trial may decide it.
            self.servers[probe.server].is_ready &= matches!(self.phase, Phase::Direct(_, Some(_)));
            if let (true, Finding::Ready(took)) = (is_steady, finding) {
                self.timeouts = Timeouts::at(*took);
                self.enter(probe.server, Output::Return(probe.server));
            }
            return;
        }
        match (&mut self.phase, finding) {
            (Phase::Direct(server, _), _) if *server != probe.server => {}
            (
                Phase::Starting(trial, _) | Phase::Direct(_, Some(trial)),
                Finding::Handshake(took),
            ) => {
                trial.handle_handshake(*took);
            }
            (Phase::Direct(_, Some(trial)), Finding::Connected(took)) => {
                trial.handle_connect(*took);
            }
            (Phase::Direct(_, Some(trial)), Finding::Ready(took)) => {
                self.timeouts
                    .record(trial.fastest_handshake.unwrap_or(*took));
                self.timeouts.record(*took);
                self.acquit(now);
            }
            (Phase::Direct(..), Finding::Ready(_) | Finding::Unready(_)) => self.acquit(now),
            (_, Finding::Ready(took)) => {
                self.timeouts = Timeouts::at(*took);
                self.enter_direct(probe.server);
            }
            _ => {}
        }
    }

    /// Time has passed. It may be called early.
    pub fn handle_timeout(&mut self, now: Moment) {
        if self.deadline().is_some_and(|deadline| now >= deadline) {
            match self.servers.iter().position(|probes| probes.is_ready) {
                Some(other) => self.enter_direct(other),
                // The probes go on: on a link that has just become slow they are the way back.
                None => self.enter_down(now),
            }
        }
        for server in 0..self.servers.len() {
            if self.next_probe(server).is_some_and(|due| now >= due) {
                self.servers[server].start(now);
                self.serial += 1;
                let serial = self.serial;
                (self.outputs).push_back(Output::Probe(Probe { server, serial }));
            }
        }
    }

    /// When [`Self::handle_timeout`] is next due.
    pub fn poll_timeout(&self) -> Option<Moment> {
        let probes = (0..self.servers.len()).filter_map(|server| self.next_probe(server));
        probes.chain(self.deadline()).min()
    }

    /// The next thing to do.
    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// The time-outs that fit the link now.
    pub fn timeouts(&self) -> Timeouts {
        self.timeouts
    }

    /// What is wrong with each address, while the uplink is down.
    pub fn causes(&self) -> impl Iterator<Item = &Cause> {
        self.own().iter().map(|probes| &probes.cause)
    }

    fn own(&self) -> &[Probes] {
        &self.servers[..self.recoveries.len()]
    }

    fn is_relayed(&self) -> bool {
        matches!(self.phase, Phase::Direct(server, _) if server >= self.recoveries.len())
    }

    /// When the running trial is lost.
    fn deadline(&self) -> Option<Moment> {
        let all_failed = self.servers.iter().all(|probes| probes.has_failed);
        match &self.phase {
            Phase::Starting(trial, _) if self.own().iter().all(|it| it.has_failed) => {
                Some(trial.begins)
            }
            Phase::Starting(trial, first_sign) => {
                let connected = self.servers.iter().any(|probes| probes.has_connected);
                let end = trial.deadline(&self.timeouts, &Cause::Silent, false);
                Some(if connected { end } else { end.min(*first_sign) })
            }
            Phase::Direct(server, Some(trial)) => {
                let cause = &self.servers[*server].cause;
                let has_spare = self.servers.iter().any(|probes| probes.is_ready);
                Some(match cause {
                    Cause::Refused(_) if all_failed || has_spare => trial.begins,
                    _ => trial.deadline(&self.timeouts, cause, has_spare),
                })
            }
            Phase::Direct(_, None) | Phase::Down(_) => None,
        }
    }

    fn next_probe(&self, server: usize) -> Option<Moment> {
        let (probes, is_own) = (&self.servers[server], server < self.recoveries.len());
        let (first, spacing) = match &self.phase {
            Phase::Direct(_, None) if is_own && self.is_relayed() => {
                (Moment::default(), RECOVERY_SPACING)
            }
            Phase::Starting(..) if !is_own => return None,
            Phase::Direct(_, None) => return None,
            Phase::Direct(..) if probes.is_ready => return None,
            Phase::Direct(in_use, Some(trial)) => {
                let spacing = trial.length(&self.timeouts) / PROBES_PER_TRIAL;
                match *in_use == server {
                    true => (trial.begins, spacing),
                    false => (trial.begins + spacing, spacing.max(SEARCH_SPACING)),
                }
            }
            Phase::Starting(trial, _) => (trial.begins, SEARCH_SPACING),
            Phase::Down(since)
                if is_own && matches!(probes.cause, Cause::Silent | Cause::Refused(_)) =>
            {
                (*since, SEARCH_SPACING)
            }
            Phase::Down(since) => {
                let so_far = probes.next_due(*since, Duration::ZERO).since(*since);
                (*since, (so_far / 10).clamp(SEARCH_SPACING, SLOWEST_SEARCH))
            }
        };
        Some(probes.next_due(first, spacing))
    }

    fn acquit(&mut self, now: Moment) {
        if let Phase::Direct(_, trial) = &mut self.phase {
            *trial = None;
        }
        self.rest.handle_acquittal(now);
        self.end_probes();
    }

    fn enter_direct(&mut self, server: usize) {
        let state = match server < self.recoveries.len() {
            true => State::Direct { server },
            false => State::Relayed { server },
        };
        self.enter(server, Output::Enter(state));
    }

    fn enter(&mut self, server: usize, output: Output) {
        self.phase = Phase::Direct(server, None);
        self.rest = Rest::default();
        self.recoveries.fill(Recovery::default());
        self.outputs.push_back(output);
        self.end_probes();
    }

    fn enter_down(&mut self, now: Moment) {
        self.phase = Phase::Down(now);
        self.outputs.push_back(Output::Enter(State::Down));
    }

    fn end_probes(&mut self) {
        self.servers.fill(Probes::default());
        self.dropped = self.serial;
        self.outputs.push_back(Output::EndProbes);
    }
}
