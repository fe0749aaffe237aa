//! Bad links on real nodes. A clean cut in their place would harm nothing, so neither may they.

use std::time::Duration;

use fastrand::Rng;

use crate::drill::file::Pace;

/// Calls take turns with everything else on the machine, and one that is lost costs a second.
const LONGEST_GAP: &str = "3s";

/// Rounds of faults that overlap and replace each other. After each, all is healed and judged.
pub(in crate::drill) fn drill(seed: u64, nodes: u8, length: Duration, pace: Pace) -> String {
    let mut rng = Rng::with_seed(seed);
    let expectations = [
        "the pods on all are never evicted".to_owned(),
        format!("the service workload answers from all with no gap over {LONGEST_GAP}"),
    ];
    let (mut steps, mut planned) = (Vec::new(), Duration::ZERO);
    while planned < length {
        for _ in 0..rng.u8(3..=7) {
            let target = match rng.u8(..3) {
                0 => "site-1".to_owned(),
                _ => format!("edge-{}", rng.u8(1..=nodes)),
            };
            let (fault, takes) = fault(&mut rng, &target, pace);
            let pause = pause(&mut rng, pace);
            steps.extend(fault);
            steps.push(format!("wait {}ms", pause.as_millis()));
            planned += takes + pause;
            if planned >= length {
                break;
            }
        }
        steps.extend(["heal all", "await all are clean"].map(str::to_owned));
        steps.extend(expectations.iter().map(|it| format!("check {it}")));
        planned += pace.grace / 2;
    }
    let list = |items: &[String]| String::from_iter(items.iter().map(|it| format!("  - {it}\n")));
    let real = Vec::from_iter((1..=nodes).map(|number| format!("edge-{number}"))).join(", ");
    format!(
        "version: 1\nsummary: Random bad links from seed {seed}\ntopology:\n  nodes: {nodes}\n  real: [{real}]\nsteps:\n{}expect:\n{}",
        list(&steps),
        list(&expectations)
    )
}

/// The steps of one fault, and how long they last.
fn fault(rng: &mut Rng, target: &str, pace: Pace) -> (Vec<String>, Duration) {
    let step = match rng.u8(..14) {
        0..2 => format!("cut {target}"),
        2 => format!("heal {target}"),
        3..5 => {
            let (round_trip, loss) = (rng.u32(200..=4000), rng.u8(..=5));
            format!("slow {target} to {round_trip}ms with {loss}% loss")
        }
        5..7 => format!("limit {target} to {}kbit/s", 64 << rng.u8(..3)),
        7..9 => format!(
            "limit {target} to packets of {} bytes",
            rng.u32(1200..=1400)
        ),
        9..11 => {
            let status = rng.choice([429, 500, 502, 503, 504]).unwrap_or(503);
            format!("answer {target} with {status}")
        }
        11..13 => {
            let times = rng.u32(2..=4);
            let down = pace.grace.mul_f64(0.1 + rng.f64());
            let up = pace.heartbeat.mul_f64(0.2 + 3.0 * rng.f64());
            let [down_ms, up_ms] = [down, up].map(|span| span.as_millis());
            let step =
                format!("flap {target} {times} times with {down_ms}ms down and {up_ms}ms up");
            return (vec![step], (down + up) * times);
        }
        _ => {
            let frozen = pause(rng, pace);
            let wait = format!("wait {}ms", frozen.as_millis());
            return (vec!["freeze etcd".into(), wait, "thaw etcd".into()], frozen);
        }
    };
    (vec![step], Duration::ZERO)
}

/// Short enough to race the last fault, or long enough for a wrong verdict to evict.
fn pause(rng: &mut Rng, pace: Pace) -> Duration {
    match rng.u8(..4) {
        0 => pace.heartbeat.mul_f64(0.1 + 2.0 * rng.f64()),
        _ => pace.eviction.mul_f64(0.1 + 1.4 * rng.f64()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Timings;
    use crate::drill::file::Drill;

    #[test]
    fn an_hour_has_every_kind_of_fault_and_is_a_valid_drill() {
        let pace = crate::drill::stage::pace(Timings::Compressed);
        for seed in 0..20 {
            let text = drill(seed, 3, Duration::from_secs(3600), pace);
            let parsed = Drill::parse("soak", text.as_bytes()).unwrap();
            assert!(parsed.nodes.iter().all(|node| node.real));
            for kind in [
                "cut", "loss", "kbit/s", "packets", "answer ", "flap", "etcd",
            ] {
                assert!(text.contains(kind), "seed {seed} has no {kind}");
            }
        }
    }
}
