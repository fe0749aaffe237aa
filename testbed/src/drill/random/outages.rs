//! Clean faults of nodes, processes and the LAN, judged by the promise.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use crate::drill::file::Pace;

/// Each fault with its remedy; `{}` is the node.
const FAULTS: &[(&str, &str)] = &[
    ("cut {}", "heal {}"),
    ("cut {}", "heal {}"),
    ("cut {}", "heal {}"),
    ("power off {}", "power on {}"),
    ("kill the kubelet on {}", "start the kubelet on {}"),
    ("kill the hub on {}", "start the hub on {}"),
    ("freeze the hub on {}", "thaw the hub on {}"),
];
/// Faults of the whole site or of the cloud. A restart needs no remedy.
const WIDE_FAULTS: &[(&str, Option<&str>)] = &[
    ("cut all", Some("heal all")),
    ("split {} from the lan", Some("rejoin the lan")),
    ("restart leading-ctrl", None),
    ("restart controller-manager", None),
];

/// Rounds of overlapping faults. After each, all is mended and every node gets a pod again.
pub(in crate::drill) fn drill(seed: u64, nodes: u8, length: Duration, pace: Pace) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut steps = Vec::new();
    let mut planned = Duration::ZERO;
    while planned < length {
        // By what they affect, so that no process is stopped twice.
        let mut remedies = BTreeMap::new();
        for _ in 0..rng.u8(3..=7) {
            steps.extend(disturb(&mut rng, nodes, &mut remedies));
            let pause = pause(&mut rng, pace);
            steps.push(format!("wait {}ms", pause.as_millis()));
            planned += pause;
            if planned >= length {
                break;
            }
        }
        steps.extend(remedies.into_values());
        let settle = [
            "await all are clean",
            "await site-1 is formed",
            "check the promise holds",
            "rebalance the workload",
        ];
        steps.extend(settle.map(str::to_owned));
        planned += pace.grace / 2;
    }
    let steps: String = steps.iter().map(|step| format!("  - {step}\n")).collect();
    format!(
        "version: 1\nsummary: Random faults from seed {seed}\ntopology:\n  nodes: {nodes}\nsteps:\n{steps}expect:\n  - the promise holds\n"
    )
}

/// Starts a fault, or ends the one that is already on its target.
fn disturb(rng: &mut Rng, nodes: u8, remedies: &mut BTreeMap<String, String>) -> Option<String> {
    let node = format!("edge-{}", rng.u8(1..=nodes));
    let (target, fault, remedy) = if rng.u8(..4) == 0 {
        let &(fault, remedy) = rng.choice(WIDE_FAULTS)?;
        (fault.to_owned(), fault, remedy)
    } else {
        let &(fault, remedy) = rng.choice(FAULTS)?;
        let part = if fault.starts_with("cut") {
            "uplink"
        } else {
            "processes"
        };
        (format!("{node} {part}"), fault, Some(remedy))
    };
    remedies.remove(&target).or_else(|| {
        remedies.extend(remedy.map(|remedy| (target, remedy.replace("{}", &node))));
        Some(fault.replace("{}", &node))
    })
}

/// Short enough to race the last fault, or long enough for a verdict, or for a missed one to show.
fn pause(rng: &mut Rng, pace: Pace) -> Duration {
    match rng.u8(..8) {
        0..3 => pace.heartbeat.mul_f64(2.0 * rng.f64()),
        3..7 => pace.eviction.mul_f64(rng.f64()),
        _ => pace.eviction.mul_f64(2.2),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Timings;
    use crate::drill::file::{Drill, Step};
    use crate::drill::history::Event;
    use crate::drill::world::World;

    fn text(seed: u64) -> String {
        drill(
            seed,
            4,
            Duration::from_secs(600),
            crate::drill::stage::pace(Timings::Compressed),
        )
    }

    #[test]
    fn a_seed_decides_the_steps() {
        let steps = |seed| text(seed).split_once("steps:").unwrap().1.to_owned();
        assert_eq!(steps(7), steps(7));
        assert_ne!(steps(7), steps(8));
    }

    #[test]
    fn every_fault_is_mended_before_the_site_must_be_well() {
        for seed in 0..50 {
            let drill = Drill::parse("soak", text(seed).as_bytes()).unwrap();
            let mut world = World::default();
            for node in &drill.nodes {
                world.apply(&Event::Joined {
                    node: node.name.clone(),
                    pool: None,
                });
            }
            for step in drill.steps {
                if let Step::Act(action, nodes) = step.meaning {
                    let nodes = crate::drill::cast::Cast::default()
                        .resolve(&nodes, &world)
                        .unwrap();
                    world.apply(&Event::Began(action, nodes));
                } else if matches!(step.meaning, Step::Await(_)) {
                    assert!(
                        world
                            .hosts
                            .values()
                            .all(|host| host.connected() && !host.split),
                        "seed {seed}"
                    );
                }
            }
        }
    }
}
