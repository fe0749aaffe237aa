//! The judge on virtual time, against addresses that behave in set ways.

use std::time::Duration;

use super::*;
use crate::Moment;

const DIRECT: State = State::Direct { server: 0 };

/// What a probe of an address finds, and after how many milliseconds.
type Script = Vec<(u64, Finding)>;

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn greeting(round_trip: u64) -> Script {
    vec![
        (round_trip, Finding::Connected(millis(round_trip))),
        (round_trip, Finding::Suspects(Cause::NoHandshake)),
        (2 * round_trip, Finding::Handshake(millis(round_trip))),
        (2 * round_trip, Finding::Suspects(Cause::Stalled)),
    ]
}

fn working(round_trip: u64) -> Script {
    let ready = (4 * round_trip, Finding::Ready(millis(round_trip)));
    [greeting(round_trip), vec![ready]].concat()
}

fn ending(finding: Finding) -> Script {
    [greeting(10), vec![(30, finding)]].concat()
}

fn hanging(after: u64, cause: Cause) -> Script {
    let end = (10_000, Finding::Failed(cause.clone()));
    [greeting(10), vec![(after, Finding::Suspects(cause)), end]].concat()
}

fn silent() -> Script {
    vec![(10_000, Finding::Failed(Cause::Silent))]
}

fn refused() -> Script {
    vec![(10, Finding::Failed(Cause::Refused("refused".into())))]
}

struct Bench {
    judge: Judge,
    clock: u64,
    scripts: Vec<Script>,
    due: Vec<(u64, Probe, Finding)>,
    probes: usize,
}

impl Bench {
    fn starting(scripts: Vec<Script>, time_limit: u64) -> Self {
        Self {
            judge: Judge::new(Moment::default(), scripts.len(), millis(time_limit)),
            clock: 0,
            scripts,
            due: Vec::new(),
            probes: 0,
        }
    }

    /// On a fast link to the first address, which then behaves as its script says.
    fn connected(scripts: Vec<Script>) -> Self {
        let mut bench = Self::starting(vec![silent(); scripts.len()], 3000);
        bench.scripts[0] = working(10);
        assert_eq!(bench.run(1000), [(40, DIRECT)]);
        (bench.scripts, bench.probes) = (scripts, 0);
        bench
    }

    fn now(&self) -> Moment {
        Moment::after_origin(millis(self.clock))
    }

    fn doubt(&mut self, doubt: Doubt) {
        self.judge.handle_doubt(self.now(), doubt);
    }

    /// Returns the states entered, each with the time since this call.
    fn run(&mut self, span: u64) -> Vec<(u64, State)> {
        let mut entered = Vec::new();
        for elapsed in 0..span {
            let now = self.now();
            for (_, probe, finding) in self.due.extract_if(.., |due| due.0 == self.clock) {
                self.judge.handle_finding(now, probe, &finding);
            }
            if self.judge.poll_timeout().is_some_and(|due| due <= now) {
                self.judge.handle_timeout(now);
                assert!(self.judge.poll_timeout().is_none_or(|due| due > now));
            }
            while let Some(output) = self.judge.poll_output() {
                match output {
                    Output::Enter(state) => entered.push((elapsed, state)),
                    Output::Return(server) => entered.push((elapsed, State::Direct { server })),
                    // Dropped probes still report here, which the judge must ignore.
                    Output::EndProbes => {}
                    Output::Probe(probe) => {
                        self.probes += 1;
                        let script = self.scripts[probe.server].iter().cloned();
                        (self.due).extend(script.map(|(at, news)| (self.clock + at, probe, news)));
                    }
                }
            }
            self.clock += 1;
        }
        entered
    }
}

#[test]
fn a_start_waits_no_longer_than_it_must() {
    let starting = ending(Finding::Unready(Cause::Status(403)));
    let cases = [
        (working(10), 100, vec![(40, DIRECT)]),
        (working(1000), 3000, vec![(4000, DIRECT)]),
        (
            working(4000),
            3000,
            vec![(3000, State::Down), (16_000, DIRECT)],
        ),
        (silent(), 100, vec![(100, State::Down)]),
        (refused(), 3000, vec![(10, State::Down)]),
        (starting, 3000, vec![(30, State::Down)]),
        (
            hanging(30, Cause::LargePacketsLost),
            100,
            vec![(3500, State::Down)],
        ),
    ];
    for (script, time_limit, expected) in cases {
        let entered = Bench::starting(vec![script.clone()], time_limit).run(60_000);
        assert_eq!(entered, expected, "{script:?}");
    }
}

#[test]
fn a_useless_link_goes_down_with_its_cause_and_stays_down_until_it_works() {
    let status = |code| ending(Finding::Failed(Cause::Status(code)));
    let etcd = Cause::NotReady("etcd".into());
    let cases = [
        (silent(), 3500, Cause::Silent),
        (refused(), 10, Cause::Refused("refused".into())),
        (status(503), 3500, Cause::Status(503)),
        (status(429), 3500, Cause::Status(429)),
        (hanging(2000, etcd.clone()), 3500, etcd),
        (
            hanging(30, Cause::LargePacketsLost),
            3500,
            Cause::LargePacketsLost,
        ),
    ];
    for (script, after, cause) in cases {
        let mut bench = Bench::connected(vec![script]);
        bench.doubt(Doubt::Silence);
        assert_eq!(bench.run(3501), [(after, State::Down)], "{cause}");
        assert_eq!(bench.judge.causes().next(), Some(&cause));
        assert_eq!(bench.run(300_000), [], "{cause}");
        assert_eq!(bench.judge.causes().next(), Some(&cause));
        bench.scripts[0] = working(10);
        assert!(matches!(bench.run(6100)[..], [(_, DIRECT)]), "{cause}");
    }
}

#[test]
fn a_cause_that_the_server_names_after_the_trial_is_shown_at_once() {
    let etcd = Cause::NotReady("etcd".into());
    let mut bench = Bench::connected(vec![hanging(4000, etcd.clone())]);
    bench.doubt(Doubt::Silence);
    assert_eq!(bench.run(4001), [(3500, State::Down)]);
    assert_eq!(bench.judge.causes().next(), Some(&etcd));
}

#[test]
fn a_queue_does_not_let_more_under_way_but_a_longer_link_does_in_time() {
    let mut judge = Bench::connected(vec![silent()]).judge;
    let mut after_slow_renewals = |count| {
        (0..count).for_each(|_| judge.handle_round_trip(millis(4000)));
        judge.timeouts().in_flight()
    };
    assert_eq!(after_slow_renewals(29), millis(1015));
    assert_eq!(after_slow_renewals(1), millis(7000));
}

#[test]
fn a_link_that_serves_is_kept_and_then_left_alone() {
    let stopping = ending(Finding::Unready(Cause::NotReady("shutdown".into())));
    for script in [working(10), working(3400), stopping] {
        let mut bench = Bench::connected(vec![script]);
        assert_eq!((bench.run(60_000), bench.probes), (vec![], 0));
        bench.doubt(Doubt::LeaseFailure);
        assert_eq!(bench.run(60_000), []);
        assert_eq!(bench.judge.poll_timeout(), None);
    }
}

#[test]
fn a_link_that_turns_very_slow_comes_back_and_stays() {
    let mut bench = Bench::connected(vec![working(4000)]);
    bench.doubt(Doubt::Silence);
    assert_eq!(bench.run(20_000), [(3500, State::Down), (16_000, DIRECT)]);
    bench.doubt(Doubt::Silence);
    assert_eq!(bench.run(60_000), []);
}

#[test]
fn another_address_takes_over_with_no_outage() {
    let second = State::Direct { server: 1 };
    for (script, after) in [(silent(), 2333), (refused(), 477)] {
        let mut bench = Bench::connected(vec![script, working(10)]);
        bench.doubt(Doubt::Silence);
        assert_eq!(bench.run(60_000), [(after, second)]);
    }
}

#[test]
fn a_late_answer_gives_the_probes_time_but_not_for_ever() {
    for (script, expected) in [
        (working(4000), vec![]),
        (silent(), vec![(16_000, State::Down)]),
    ] {
        let mut bench = Bench::connected(vec![script]);
        bench.doubt(Doubt::Silence);
        assert_eq!(bench.run(3000), []);
        bench.judge.handle_late_answer(bench.now());
        assert_eq!(bench.run(60_000), expected);
    }
}

#[test]
fn a_download_excuses_late_probes_but_not_errors() {
    let erring = ending(Finding::Failed(Cause::Status(503)));
    for (script, is_excused) in [(silent(), true), (erring, false)] {
        let mut bench = Bench::connected(vec![script]);
        bench.doubt(Doubt::Silence);
        let stayed = (0..30).all(|_| {
            bench.judge.handle_progress(bench.now());
            bench.run(9000).is_empty()
        });
        assert_eq!(stayed, is_excused);
        assert_eq!(bench.run(20_000).len(), usize::from(is_excused));
    }
}

#[test]
fn requests_that_always_fail_cause_few_probes_and_hide_no_outage() {
    let mut bench = Bench::connected(vec![working(10)]);
    for _ in 0..6000 {
        bench.doubt(Doubt::Failure);
        assert_eq!(bench.run(100), []);
    }
    assert!((10..=16).contains(&bench.probes), "{}", bench.probes);
    bench.scripts[0] = ending(Finding::Failed(Cause::Status(503)));
    bench.doubt(Doubt::LeaseFailure);
    assert!(matches!(bench.run(4501)[..], [(_, State::Down)]));
}

#[test]
fn timeouts_follow_the_round_trip_but_not_one_outlier() {
    let mut judge = Bench::connected(vec![silent()]).judge;
    let read = |judge: &Judge| judge.timeouts().read().as_secs();
    judge.handle_answer(millis(9000));
    judge.handle_round_trip(millis(4000));
    assert_eq!(read(&judge), 4);
    judge.handle_round_trip(millis(4000));
    assert_eq!(read(&judge), 24);
    judge.handle_answer(millis(10));
    judge.handle_answer(millis(10));
    assert_eq!(read(&judge), 4);
    assert_eq!(Timeouts::at(Duration::MAX).read().as_secs(), 90);
}

/// Its own link has died, and the first of two peers has taken over.
fn relayed() -> Bench {
    let mut bench = Bench::connected(vec![silent()]);
    bench.scripts.extend([working(10), refused()]);
    bench.judge.handle_relays(bench.now(), true);
    assert_eq!((bench.run(60_000), bench.probes), (vec![], 0));
    bench.doubt(Doubt::Silence);
    assert_eq!(bench.run(60_000), [(2333, State::Relayed { server: 1 })]);
    bench
}

#[test]
fn a_failed_relay_gives_way_to_another_or_to_the_cache() {
    let cases = [
        (
            [silent(), silent(), working(10)],
            State::Relayed { server: 2 },
        ),
        (
            [silent(), refused(), working(10)],
            State::Relayed { server: 2 },
        ),
        ([working(10), silent(), working(10)], DIRECT),
        ([silent(), silent(), refused()], State::Down),
    ];
    for (scripts, expected) in cases {
        let mut bench = relayed();
        bench.scripts = scripts.into();
        bench.doubt(Doubt::Silence);
        let entered = Vec::from_iter(bench.run(4000).into_iter().map(|it| it.1));
        assert_eq!(entered, [expected]);
    }
    let mut bench = relayed();
    bench.judge.handle_relays(bench.now(), false);
    assert_eq!(bench.run(60_000), [(0, State::Down)]);
}

#[test]
fn a_relayed_hub_returns_to_its_own_link_only_once_that_is_steady() {
    let mut bench = relayed();
    for _ in 0..10 {
        for (script, span) in [(working(10), 25_000), (silent(), 4000)] {
            bench.scripts[0] = script;
            assert_eq!(bench.run(span), []);
        }
    }
    bench.scripts[0] = working(10);
    assert_eq!(bench.run(30_000), []);
    assert!(matches!(bench.run(15_000)[..], [(_, DIRECT)]));
}

#[test]
fn a_relay_yields_only_to_its_own_download_on_a_congested_link() {
    let pause = |round_trip, idle: Option<u64>| {
        relay_pause(&Timeouts::at(millis(round_trip)), idle.map(millis))
    };
    assert!(pause(1000, Some(100)).is_some());
    assert_eq!(
        [
            pause(20, Some(100)),
            pause(1000, Some(60_000)),
            pause(1000, None)
        ],
        [None; 3]
    );
}
