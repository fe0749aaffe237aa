//! The running account of a drill, for people.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use console::{Style, Term};
use parking_lot::Mutex;

use super::history::{Event, PodState};
use super::world::World;

/// What kind of line it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Step,
    Observed,
    Pass,
    Fail,
    Measured,
}

/// One line of the account.
#[derive(Clone)]
pub(super) struct Said {
    pub at: Duration,
    pub tone: Tone,
    pub text: String,
}

impl Display for Said {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let sign = match self.tone {
            Tone::Step => ">",
            Tone::Observed => "",
            Tone::Pass => "PASS",
            Tone::Fail => "FAIL",
            Tone::Measured => "TIME",
        };
        write!(
            out,
            "{:6.1}s {sign:>4} {}",
            self.at.as_secs_f64(),
            self.text
        )
    }
}

pub(super) struct Timeline {
    term: Term,
    /// Tells the drill's lines from those of others that run beside it.
    label: Option<String>,
    lines: Mutex<Vec<Said>>,
}

impl Timeline {
    pub fn new(term: Term, label: Option<String>) -> Self {
        Self {
            term,
            label,
            lines: Mutex::default(),
        }
    }

    pub fn say(&self, at: Duration, tone: Tone, text: &str) {
        let style = match tone {
            Tone::Step => Style::new().bold(),
            Tone::Observed => Style::new(),
            Tone::Pass => Style::new().green(),
            Tone::Fail => Style::new().red().bold(),
            Tone::Measured => Style::new().cyan(),
        };
        let text = text.replace(char::is_control, " ");
        let line = Said { at, tone, text };
        self.lines.lock().push(line.clone());
        let line = style
            .force_styling(self.term.features().colors_supported())
            .apply_to(line);
        // A closed terminal must not stop a drill before it has cleaned up.
        let _ = match &self.label {
            None => self.term.write_line(&line.to_string()),
            Some(_) if tone == Tone::Observed => Ok(()),
            Some(label) => self.term.write_line(&format!("{label} {line}")),
        };
    }

    pub fn transcript(&self) -> String {
        self.lines
            .lock()
            .iter()
            .map(|line| format!("{line}\n"))
            .collect()
    }

    pub fn lines(&self) -> Vec<Said> {
        self.lines.lock().clone()
    }
}

/// What is worth saying about an event that is about to change the world.
pub(super) fn narrate(event: &Event, world: &World) -> Vec<String> {
    if world.replicas.is_none() {
        return Vec::new();
    }
    let news = match event {
        Event::Node(node, Some(now)) => {
            let same = world
                .nodes
                .get(node)
                .is_some_and(|was| (was.ready, &was.reason) == (now.ready, &now.reason));
            (!same).then(|| match now.ready {
                true => format!("{node} is Ready"),
                false => format!("{node} is NotReady ({})", now.reason),
            })
        }
        Event::Node(node, None) => Some(format!("{node} is deleted")),
        Event::Lease(node, Some(now)) => {
            let changed = world
                .leases
                .get(node)
                .is_some_and(|was| was.delegate != now.delegate);
            changed.then(|| match &now.delegate {
                Some(delegate) => format!("{node}'s lease is renewed by {delegate}"),
                None => format!("{node} renews its own lease"),
            })
        }
        Event::Pod(name, now) => pod_news(name, world.pods.get(name), now.as_ref()),
        Event::Hub(node, Some(now)) if now.leader.as_ref() == Some(node) && !world.leads(node) => {
            Some(format!("{node} leads {}", now.pool))
        }
        Event::Pool(pool, Some(now)) if world.pools.get(pool) != Some(now) => {
            let voters = now.voters.iter().cloned().collect::<Vec<_>>().join(", ");
            Some(format!(
                "{pool} has {} members; its voters are {voters}",
                now.addresses.len()
            ))
        }
        Event::Called(call, answered) if world.answers.get(call) != Some(answered) => {
            let verb = if *answered {
                "answers"
            } else {
                "does not answer"
            };
            Some(format!(
                "service {} {verb} from {}",
                call.service, call.node
            ))
        }
        Event::Asked(asked) if asked.is_won() != world.holders.contains(&asked.client) => {
            let verb = if asked.is_won() {
                "holds"
            } else {
                "fails to renew"
            };
            Some(format!("{} {verb} the site lease", asked.client))
        }
        Event::Slice(name, now) => return endpoint_news(world.slices.get(name), now.as_ref()),
        _ => None,
    };
    news.into_iter().collect()
}

fn pod_news(name: &str, was: Option<&PodState>, now: Option<&PodState>) -> Option<String> {
    let was = was.filter(|was| !was.deleting)?;
    let what = match now {
        Some(now) if !now.deleting && now.ready == was.ready => return None,
        Some(now) if !now.deleting && now.ready => "ready",
        Some(now) if !now.deleting => "unready",
        _ => "deleted",
    };
    Some(format!(
        "pod {name} on {} is {what}",
        now.unwrap_or(was).node
    ))
}

fn endpoint_news(
    was: Option<&BTreeMap<String, String>>,
    now: Option<&BTreeMap<String, String>>,
) -> Vec<String> {
    let changes = [(was, now, "leaves"), (now, was, "joins")]
        .into_iter()
        .flat_map(|(these, those, verb)| {
            let only = these
                .into_iter()
                .flatten()
                .filter(move |(pod, _)| !those.is_some_and(|those| those.contains_key(*pod)));
            only.map(move |(pod, node)| format!("pod {pod} on {node} {verb} the endpoints"))
        });
    changes.collect()
}
