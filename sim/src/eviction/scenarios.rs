//! Each race that was ever found, and each case of the policy, as a script of faults.
//!
//! A seed shifts the kubelets' phases, the delays, and each fault by up to a second.

use std::time::Duration;

use holdfast_core::policy::PoolRules;

use super::bad_links::Link::{Crawls, DropsLarge, Errs, Sound};
use super::control_plane::Outage::{AllFrozen, EtcdFrozen, Unreachable};
use super::faults::Fault::{self, *};
use super::setup::{Setup, Timings};
use super::world::{Event, Ms, SECOND, World};
use super::{Plant, Tally, Violation};

/// A cluster, and what befalls it.
pub struct Scenario {
    /// For `--scenario`.
    pub name: &'static str,
    setup: Setup,
    /// Each with its second, counted from when the pools have formed.
    faults: Vec<(Ms, Fault)>,
}

impl Scenario {
    /// Runs it with one seed. With `trace`, it prints each fault and each write.
    pub fn run(&self, seed: u64, plant: Option<Plant>, trace: bool) -> Result<Tally, Violation> {
        let (rng, timings) = (fastrand::Rng::with_seed(seed), self.setup.timings);
        let (mut world, mut at) = (World::new(seed, rng, self.setup, plant, trace), 0);
        for &(second, fault) in &self.faults {
            at = at.max(timings.formed() + second * SECOND + world.rng.u64(..SECOND));
            world.after(at, Event::Fault(fault));
        }
        world.faults_end = at + 8 * timings.interval + 60 * SECOND;
        world.run()
    }
}

fn scenario(name: &'static str, setup: Setup, faults: &[(Ms, Fault)]) -> Scenario {
    let mut faults = faults.to_vec();
    faults.sort_by_key(|(second, _)| *second);
    Scenario {
        name,
        setup,
        faults,
    }
}

fn production(size: usize) -> Setup {
    Setup::plain(size, Timings::PRODUCTION)
}

fn compressed(size: usize) -> Setup {
    Setup::plain(size, Timings::COMPRESSED)
}

fn on_bad_links(setup: Setup) -> Setup {
    Setup {
        has_bad_links: true,
        ..setup
    }
}

/// All of them.
pub fn scenarios() -> Vec<Scenario> {
    [
        cluster_cases(),
        verdict_races(),
        hub_races(),
        routing_races(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

#[rustfmt::skip]
fn cluster_cases() -> Vec<Scenario> {
    let limited = |autonomy, max_hold| Setup { second_site: 2, rules: PoolRules { autonomy, max_hold }, ..production(4) };
    let dark = |nodes: std::ops::Range<usize>| nodes.map(|node| (0, Cut(node)));
    vec![
        scenario("dark-pool", production(3), &Vec::from_iter(dark(0..3))),
        scenario("never-heard", Setup { firewalled: Some(1), ..production(3) }, &[(0, Cut(1))]),
        scenario("firewall-goes-up", production(3), &[(0, Firewall(Some(1))), (55, Cut(1)), (70, KillController), (73, StartController)]),
        scenario("hubless-witness", Setup { hubless: Some(0), ..production(2) }, &[(0, Cut(1))]),
        scenario("hub-installed-while-silent", Setup { hubless: Some(1), ..production(5) }, &[(0, Cut(1))]),
        scenario("refused-pod", production(3), &[(0, RefusePod(1, true)), (1, Cut(1)), (100, PowerOff(1))]),
        scenario("cloud-unreachable", limited(false, None), &[(0, Outage(Unreachable)), (200, OutageEnds)]),
        scenario("cloud-unreachable-past-max-hold", limited(true, Some(Duration::from_mins(1))), &[(0, Outage(Unreachable)), (200, OutageEnds)]),
        scenario("restart-as-the-cloud-returns", limited(true, Some(Duration::from_mins(1))), &[
            (0, Outage(Unreachable)), (198, KillController), (200, OutageEnds), (202, StartController),
        ]),
        scenario("api-away", production(5), &[(0, Outage(EtcdFrozen)), (25, OutageEnds)]),
        scenario("control-plane-thaws", production(5), &[(0, Outage(AllFrozen)), (90, OutageEnds)]),
        scenario("thaw-while-a-hold-settles", production(1), &[(0, Cut(0)), (80, Heal(0)), (92, Outage(AllFrozen)), (150, OutageEnds)]),
        scenario("long-freeze-after-a-flicker", production(5), &[(0, Outage(Unreachable)), (10, OutageEnds), (16, Outage(EtcdFrozen)), (106, OutageEnds)]),
        scenario("etcd-restored", production(3), &[(0, BackUpEtcd), (5, Cut(0)), (5, Cut(1)), (5, Cut(2)), (60, RestoreEtcd)]),
        scenario("clock-jumps-after-a-restore", compressed(2), &[(0, BackUpEtcd), (10, RestoreEtcd), (11, ClockError(1, -1))]),
        scenario("old-hold-restored", limited(true, Some(Duration::from_mins(1))), &[(0, Cut(0)), (35, BackUpEtcd), (36, Heal(0)), (200, RestoreEtcd)]),
        scenario("death-behind-held", Setup { second_site: 2, ..production(12) }, &Vec::from_iter(dark(0..10).chain([(25, PowerOff(11))]))),
        scenario("death-outside-the-pools", production(5), &Vec::from_iter(dark(0..3).chain([(0, Move(3, None)), (0, Move(4, None)), (1, PowerOff(4))]))),
        scenario("mass-start", production(100), &Vec::from_iter((0..100).flat_map(|node| [(0, PowerOff(node)), (5, PowerOn(node))]))),
    ]
}

#[rustfmt::skip]
fn verdict_races() -> Vec<Scenario> {
    vec![
        scenario("pooled-while-cut-off", production(4), &[(0, Move(1, None)), (3, Cut(1)), (51, Move(1, Some(0)))]),
        scenario("pooled-after-a-freeze", on_bad_links(compressed(2)), &[
            (0, Move(0, None)), (0, Link(0, Errs)), (0, Link(1, Errs)), (18, Cut(0)), (19, Cut(1)), (22, Outage(EtcdFrozen)),
            (30, Link(0, Sound)), (30, Link(1, Sound)), (35, Move(0, Some(0))), (37, Heal(0)), (37, Heal(1)), (50, OutageEnds),
        ]),
        scenario("pooled-while-the-controller-is-down", compressed(3), &[
            (0, Move(1, None)), (10, Cut(1)), (28, KillController), (32, Move(1, Some(0))), (33, StartController),
        ]),
        scenario("left-unseen-and-back", on_bad_links(compressed(3)), &[
            (0, KillController), (1, Move(2, Some(1))), (4, StartController), (8, Cut(0)), (8, Cut(1)), (20, Link(2, DropsLarge)), (28, Move(2, Some(0))),
        ]),
        scenario("lost-and-back-for-one-renewal", compressed(3), &[(0, PowerOff(1)), (18, PowerOn(1)), (21, Cut(1))]),
        scenario("lost-and-back-as-the-cloud-freezes", Setup { rules: PoolRules { autonomy: true, max_hold: Some(Duration::from_secs(20)) }, ..compressed(3) }, &[
            (0, PowerOff(1)), (30, PowerOn(1)), (31, Outage(AllFrozen)), (42, OutageEnds),
        ]),
        scenario("back-cut-again-and-handed-over", production(3), &[
            (0, KubeletDead(1, true)), (33, Cut(1)), (34, HandOver(true)), (35, KubeletDead(1, false)), (42, HandOver(false)),
        ]),
        scenario("back-dark-again-and-restarted", production(2), &[
            (0, PowerOff(1)), (32, KillController), (33, PowerOn(1)), (35, Cut(1)), (35, Cut(0)), (37, StartController),
        ]),
        scenario("controller-starts-as-etcd-freezes", on_bad_links(Setup { firewalled: Some(1), ..production(2) }), &[
            (0, KillController), (2, Outage(EtcdFrozen)), (2, StartController), (6, OutageEnds),
        ]),
        scenario("refused-pod-on-a-node-back-from-loss", production(3), &[(0, RefusePod(1, true)), (0, Cut(1)), (0, PowerOff(1)), (12, PowerOn(1))]),
        scenario("found-dead-as-etcd-freezes", on_bad_links(compressed(2)), &[
            (0, BlockOneWay(1, 0)), (0, Cut(1)), (12, Outage(EtcdFrozen)), (20, RejoinLan), (40, Cut(0)), (50, OutageEnds),
        ]),
    ]
}

#[rustfmt::skip]
fn hub_races() -> Vec<Scenario> {
    let crash_loop = |node, from: Ms| (from..from + 60).step_by(3).flat_map(move |at| [(at, StartHub(node)), (at, KillHub(node))]);
    vec![
        scenario("a-row-of-silently-cut-leaders", production(7), &[(0, Cut(6)), (12, Cut(0)), (17, Cut(1)), (22, Cut(2)), (27, Cut(3))]),
        scenario("kubelet-dies-under-a-frozen-hub", production(2), &[(0, Cut(0)), (3, FreezeHub(0, 30 * SECOND)), (25, KubeletDead(0, true)), (35, Heal(0))]),
        scenario("wait-lapses-on-a-split-lan", on_bad_links(production(3)), &[
            (0, SplitLan(0b100)), (4, KillHub(0)), (22, RejoinLan), (25, StartHub(0)), (60, KillHub(0)), (61, Cut(1)),
        ]),
        scenario("hub-returns-with-no-uplink", on_bad_links(compressed(3)), &[(0, KillHub(2)), (20, Link(2, Errs)), (30, StartHub(2))]),
        scenario("delegate-on-a-crawling-link", on_bad_links(compressed(3)), &[(0, Link(0, Crawls(1600))), (0, Link(2, DropsLarge)), (5, Cut(1)), (28, Heal(1))]),
        scenario("delegate-with-a-wrong-clock", compressed(2), &[
            (0, ClockError(0, 1)), (1, Cut(1)), (15, ClockError(0, 0)), (30, Heal(1)), (70, KillController), (74, StartController),
        ]),
        scenario("crash-loop", on_bad_links(compressed(3)), &Vec::from_iter(crash_loop(1, 0).chain([(15, Link(0, Errs))]))),
        scenario("leader-leaves-and-returns-to-a-restored-roster", compressed(3), &[
            (0, PowerOff(0)), (16, BackUpEtcd), (17, Move(1, Some(1))), (18, RestoreEtcd), (19, PowerOn(0)), (19, Move(1, Some(0))),
        ]),
        scenario("leader-off-as-all-restart", compressed(3), &[(0, PowerOff(0)), (0, KillHub(1)), (0, KillHub(2)), (1, StartHub(1)), (1, StartHub(2))]),
    ]
}

#[rustfmt::skip]
fn routing_races() -> Vec<Scenario> {
    let dark = |size: usize| (0..size).map(|node| (0, Cut(node)));
    vec![
        scenario("peer-has-an-older-copy", compressed(3), &[(0, Probe(0)), (5, Cut(1)), (30, Probe(0)), (40, Cut(0)), (60, Probe(0))]),
        scenario("report-on-a-split-lan", production(5), &[(0, Cut(1)), (10, SplitLan(0b11)), (12, Probe(3)), (24, RejoinLan)]),
        scenario("report-across-a-hub-restart", compressed(2), &[(0, Cut(0)), (4, Probe(0)), (7, KillHub(0)), (18, Probe(0)), (20, StartHub(0)), (25, Probe(0))]),
        scenario("leader-after-leader-dies-in-the-dark", production(5), &Vec::from_iter(dark(5).chain([(40, PowerOff(4)), (44, PowerOff(0)), (49, PowerOff(1))]))),
        scenario("a-death-and-then-the-leaders", production(3), &Vec::from_iter(dark(3).chain([(40, PowerOff(2)), (44, PowerOff(0))]))),
    ]
}
