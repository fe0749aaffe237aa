//! Virtual time, and all that lives on it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::Arguments;
use std::io::Write;
use std::time::Duration;

use holdfast_core::Moment;
use holdfast_core::pool::NodeName;

use super::api::Api;
use super::control_plane::ControlPlane;
use super::controller::{Controller, ControllerEvent};
use super::edge::{Edge, EdgeEvent};
use super::faults::Fault;
use super::lan::Lan;
use super::promise::Promise;
use super::setup::{Setup, Timings};
use super::stock::Stock;
use super::truth::Truth;
use super::uplink::OwnRenewal;
use super::{Guarantee, Plant, Tally, Violation};

/// Virtual time, in milliseconds.
pub type Ms = u64;
pub const SECOND: Ms = 1000;
/// How often the controller and the stock controllers look at their objects.
pub const CLOUD_STEP: Ms = 250;

pub fn moment(ms: Ms) -> Moment {
    Moment::after_origin(Duration::from_millis(ms))
}

pub enum Event {
    /// For one run of one node's hub; dropped if that run has ended.
    Edge(usize, u32, EdgeEvent),
    Kubelet(usize),
    /// It arrives, whatever has become of the hub that sent it.
    Renewal(OwnRenewal),
    Controller(ControllerEvent),
    CloudStep,
    Fault(Fault),
}

/// Events by time, and within one millisecond in the order in which they were scheduled.
#[derive(Default)]
struct Agenda {
    order: BinaryHeap<Reverse<(Ms, u64, usize)>>,
    slots: Vec<Option<Event>>,
    free: Vec<usize>,
    scheduled: u64,
}

impl Agenda {
    fn push(&mut self, at: Ms, event: Event) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some(event);
        self.scheduled += 1;
        self.order.push(Reverse((at, self.scheduled, slot)));
    }

    fn pop(&mut self) -> Option<(Ms, u64, Event)> {
        let Reverse((at, number, slot)) = self.order.pop()?;
        self.free.push(slot);
        Some((at, number, self.slots[slot].take()?))
    }
}

pub struct World {
    pub now: Ms,
    pub rng: fastrand::Rng,
    pub timings: Timings,
    pub plant: Option<Plant>,
    pub setup: Setup,
    pub faults_end: Ms,
    pub has_relays: bool,
    pub names: Vec<NodeName>,
    pub edges: Vec<Edge>,
    pub lan: Lan,
    pub api: Api,
    pub stock: Stock,
    pub controller: Controller,
    pub control_plane: ControlPlane,
    pub truth: Truth,
    pub promise: Promise,
    pub tally: Tally,
    agenda: Agenda,
    seed: u64,
    trace: bool,
    violation: Option<Violation>,
}

impl World {
    pub fn new(
        seed: u64,
        rng: fastrand::Rng,
        setup: Setup,
        plant: Option<Plant>,
        trace: bool,
    ) -> Self {
        let (Setup { size, timings, .. }, api) = (setup, Api::new(&setup));
        Self {
            now: 0,
            timings,
            plant,
            setup,
            faults_end: 0,
            has_relays: false,
            names: (0..size)
                .map(|node| format!("n{node:02}").as_str().into())
                .collect(),
            edges: (0..size)
                .map(|node| Edge::new(setup.hubless == Some(node)))
                .collect(),
            lan: Lan::new(size, setup.firewalled),
            truth: Truth::new(api.nodes.iter().map(|node| node.pool)),
            api,
            control_plane: ControlPlane::default(),
            stock: Stock::new(size),
            controller: Controller::default(),
            promise: Promise::default(),
            tally: Tally::default(),
            agenda: Agenda::default(),
            rng,
            seed,
            trace,
            violation: None,
        }
    }

    /// Runs the faults that have been planned, ends them, and gives the world time to recover.
    pub fn run(mut self) -> Result<Tally, Violation> {
        let (size, timings) = (self.names.len(), self.timings);
        self.trace(format_args!("{:?}", self.setup));
        self.start_controller();
        for node in 0..size {
            self.start_hub(node);
            let phase = self.rng.u64(..timings.interval);
            self.after(phase, Event::Kubelet(node));
        }
        self.after(CLOUD_STEP, Event::CloudStep);
        self.after(self.faults_end, Event::Fault(Fault::EndAll));
        let end = self.faults_end + 2 * timings.interval + 22 * SECOND;
        while let Some((at, number, event)) = self.agenda.pop().filter(|(at, ..)| *at <= end) {
            self.now = at;
            self.tally.steps += 1;
            self.tally.digest =
                (self.tally.digest ^ at ^ (number << 24)).wrapping_mul(0x100_0000_01b3);
            self.handle(event);
            self.check_step();
            if let Some(violation) = self.violation {
                return Err(violation);
            }
        }
        self.check_recovery();
        self.check_routing_recovered();
        self.violation.map_or(Ok(self.tally), Err)
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Edge(node, run, event) => self.handle_edge(node, run, event),
            Event::Kubelet(node) => self.kubelet_renews(node),
            Event::Renewal(renewal) => self.renewal_arrives(renewal),
            Event::Controller(event) => self.handle_controller(event),
            Event::Fault(fault) => self.inject(fault),
            Event::CloudStep => {
                self.steer_relays();
                self.after(CLOUD_STEP, Event::CloudStep);
                self.survey();
                self.count_exemptions();
                self.time_election_round();
                if !self.is_api_away() {
                    self.stock_step();
                    self.controller_step();
                }
                self.check_routing();
            }
        }
    }

    pub fn after(&mut self, delay: Ms, event: Event) {
        self.agenda.push(self.now + delay, event);
    }

    pub fn planted(&self, plant: Plant) -> bool {
        self.plant == Some(plant)
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        name.strip_prefix('n')?.parse().ok()
    }

    pub fn trace(&self, what: Arguments<'_>) {
        if self.trace {
            // A reader such as `head` may have gone.
            let _ = writeln!(
                std::io::stdout(),
                "{:>4}.{:03} {what}",
                self.now / SECOND,
                self.now % SECOND
            );
        }
    }

    pub fn violate(&mut self, guarantee: Guarantee, detail: String) {
        let (seed, at_ms) = (self.seed, self.now);
        self.violation.get_or_insert(Violation {
            seed,
            at_ms,
            guarantee,
            detail,
        });
    }
}
