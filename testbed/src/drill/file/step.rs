//! What a drill can do.

use std::time::Duration;

use serde::Serialize;

use super::claim::{self, Expectation, State};
use super::sentence::{self, Form};
use super::span::{self, Span};
use super::{Nodes, Scope, uplink};
use crate::Limit;

/// One step of a drill.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::drill) enum Step {
    Pick {
        role: Role,
        count: Option<usize>,
        name: String,
    },
    Act(Action, Nodes),
    /// Cuts and heals, so many times.
    Flap {
        nodes: Nodes,
        times: u16,
        down: Span,
        up: Span,
    },
    Cloud(Verb, Component),
    Add {
        node: String,
        pool: String,
    },
    Configure {
        pool: String,
        key: String,
        value: serde_json::Value,
    },
    Rebalance,
    /// Restarts the nodes' hubs, or else the controller, from another build.
    Switch {
        nodes: Option<Nodes>,
        to_release: bool,
    },
    /// A shell command on nodes, or else on `cloud`.
    Run {
        nodes: Option<Nodes>,
        command: String,
        mode: RunMode,
    },
    Wait(Span),
    AwaitHeartbeat(Nodes),
    Await(State),
    Check(Expectation),
}

/// How a command is run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::drill) enum RunMode {
    Once,
    UntilItSucceeds,
    /// Once, and the first line of its output is a measurement.
    Reported,
}

/// A node's part in its pool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::drill) enum Role {
    Leader,
    /// A voter that does not lead.
    Follower,
    Learner,
    /// Its candidate holds the site Lease.
    Holder,
}

/// Something done to a node.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(in crate::drill) enum Action {
    Cut,
    Heal,
    Slow {
        round_trip: Duration,
        loss: f64,
    },
    Limit(Limit),
    /// The API server's addresses answer the node with this, whatever it asks.
    AnswerWith {
        status: u16,
    },
    PowerOff,
    PowerOn,
    Reboot,
    /// In good order; the power goes afterwards.
    ShutDown,
    Age(Duration),
    Signal(Verb, Agent),
    /// The nodes of the step get a part of the LAN to themselves.
    Split,
    Rejoin,
    Wipe,
    Readdress,
    SetClock {
        seconds: i64,
    },
    Move {
        pool: Option<String>,
    },
    Remove,
    Annotate {
        key: String,
        value: String,
    },
    Taint {
        key: String,
    },
    Drain,
    AddUnreadyPod,
}

/// Something done to a process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(in crate::drill) enum Verb {
    Kill,
    Start,
    Restart,
    Freeze,
    Thaw,
}

/// A process on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(in crate::drill) enum Agent {
    Hub,
    Kubelet,
}

/// One or more processes on `cloud`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::drill) enum Component {
    Ctrl,
    LeadingCtrl,
    ControllerManager,
    ApiServer,
    Etcd,
}

macro_rules! act {
    ($pattern:literal, $action:expr) => {
        Form {
            pattern: $pattern,
            meaning: |words, scope| Ok(Step::Act($action, scope.nodes(words[0])?)),
        }
    };
}

#[rustfmt::skip]
const FORMS: &[Form<Step>] = &[
    act!("cut NODES", Action::Cut),
    act!("heal NODES", Action::Heal),
    act!("power off NODES", Action::PowerOff),
    act!("power on NODES", Action::PowerOn),
    act!("reboot NODES", Action::Reboot),
    act!("shut down NODES", Action::ShutDown),
    act!("split NODES from the lan", Action::Split),
    act!("wipe the hub on NODES", Action::Wipe),
    act!("change the address of NODES", Action::Readdress),
    act!("take NODES out of the pool", Action::Move { pool: None }),
    act!("remove NODES", Action::Remove),
    act!("try to drain NODES", Action::Drain),
    act!("add an unready pod to NODES", Action::AddUnreadyPod),
    Form { pattern: "rejoin the lan", meaning: |_, scope| Ok(Step::Act(Action::Rejoin, scope.nodes(super::ALL)?)) },
    Form { pattern: "slow NODES to DURATION with PERCENT loss", meaning: slow },
    Form { pattern: "limit NODES to BANDWIDTH", meaning: |w, scope| Ok(Step::Act(Action::Limit(uplink::bandwidth(w[1])?), scope.nodes(w[0])?)) },
    Form { pattern: "limit NODES to packets of COUNT bytes", meaning: |w, scope| Ok(Step::Act(Action::Limit(uplink::packet_size(w[1])?), scope.nodes(w[0])?)) },
    Form { pattern: "answer NODES with STATUS", meaning: |w, scope| Ok(Step::Act(Action::AnswerWith { status: uplink::status(w[1])? }, scope.nodes(w[0])?)) },
    Form { pattern: "flap NODES COUNT times with DURATION down and DURATION up", meaning: flap },
    Form { pattern: "kill|start|restart|freeze|thaw the hub|kubelet on NODES", meaning: signal },
    Form { pattern: "kill|start|restart|freeze|thaw ctrl|leading-ctrl|controller-manager|apiserver|etcd", meaning: cloud },
    Form { pattern: "upgrade|downgrade ctrl", meaning: |w, _| Ok(Step::Switch { nodes: None, to_release: w[0] == "downgrade" }) },
    Form { pattern: "upgrade|downgrade NODES", meaning: |w, scope| Ok(Step::Switch { nodes: Some(scope.nodes(w[1])?), to_release: w[0] == "downgrade" }) },
    Form { pattern: "set the clock of NODES DURATION ahead|behind", meaning: set_clock },
    Form { pattern: "age NODES by DURATION", meaning: |w, scope| Ok(Step::Act(Action::Age(span::age(w[1])?), scope.nodes(w[0])?)) },
    Form { pattern: "move NODES to POOL", meaning: |w, scope| Ok(Step::Act(Action::Move { pool: Some(scope.pool(w[1])?) }, scope.nodes(w[0])?)) },
    Form { pattern: "add NODE to POOL", meaning: add },
    Form { pattern: "annotate NODES with KEY=VALUE", meaning: annotate },
    Form { pattern: "taint NODES with KEY", meaning: |w, scope| Ok(Step::Act(Action::Taint { key: w[1].to_owned() }, scope.nodes(w[0])?)) },
    Form { pattern: "configure POOL with KEY=VALUE", meaning: configure },
    Form { pattern: "pick the leader|holder as NAME", meaning: |w, scope| pick("1", w[0], w[1], scope) },
    Form { pattern: "pick a follower|learner as NAME", meaning: |w, scope| pick("1", w[0], w[1], scope) },
    Form { pattern: "pick COUNT followers|learners as NAME", meaning: |w, scope| pick(w[0], w[1], w[2], scope) },
    Form { pattern: "rebalance the workload", meaning: |_, _| Ok(Step::Rebalance) },
    Form { pattern: "run|await|report on HOSTS COMMAND", meaning: run },
    Form { pattern: "wait DURATION", meaning: |w, _| Span::parse(w[0]).map(Step::Wait) },
    Form { pattern: "await a heartbeat from NODES", meaning: |w, scope| scope.nodes(w[0]).map(Step::AwaitHeartbeat) },
];

pub(super) fn parse(text: &str, scope: &mut Scope) -> Result<Step, String> {
    let (verb, rest) = text
        .trim()
        .split_once(char::is_whitespace)
        .unwrap_or_default();
    let parsed = sentence::parse(FORMS, text, scope).or_else(|| match &*verb.to_lowercase() {
        "await" => Some(sentence::parse(claim::STATES, rest, scope)?.map(Step::Await)),
        "check" => Some(sentence::parse(claim::EXPECTATIONS, rest, scope)?.map(Step::Check)),
        _ => None,
    });
    parsed.unwrap_or_else(|| {
        let nearest = sentence::nearest_pattern(text, patterns());
        Err(format!(
            "`{}` is not a step; did you mean `{nearest}`?",
            text.trim()
        ))
    })
}

pub(super) fn patterns() -> impl Iterator<Item = String> {
    let awaits = claim::STATES
        .iter()
        .map(|form| format!("await {}", form.pattern));
    let checks = claim::EXPECTATIONS
        .iter()
        .map(|form| format!("check {}", form.pattern));
    FORMS
        .iter()
        .map(|form| form.pattern.to_owned())
        .chain(awaits)
        .chain(checks)
}

fn verb(word: &str) -> Verb {
    match word {
        "kill" => Verb::Kill,
        "start" => Verb::Start,
        "restart" => Verb::Restart,
        "freeze" => Verb::Freeze,
        _ => Verb::Thaw,
    }
}

fn signal(words: &[&str], scope: &mut Scope) -> Result<Step, String> {
    let agent = if words[1] == "hub" {
        Agent::Hub
    } else {
        Agent::Kubelet
    };
    Ok(Step::Act(
        Action::Signal(verb(words[0]), agent),
        scope.nodes(words[2])?,
    ))
}

fn cloud(words: &[&str], _: &mut Scope) -> Result<Step, String> {
    let component = match words[1] {
        "ctrl" => Component::Ctrl,
        "leading-ctrl" => Component::LeadingCtrl,
        "controller-manager" => Component::ControllerManager,
        "etcd" => Component::Etcd,
        _ => Component::ApiServer,
    };
    match (verb(words[0]), component) {
        (Verb::Start | Verb::Thaw, Component::LeadingCtrl) => Err(format!(
            "a stopped replica does not lead; write `{} ctrl`",
            words[0]
        )),
        (verb, component) => Ok(Step::Cloud(verb, component)),
    }
}

fn slow(words: &[&str], scope: &mut Scope) -> Result<Step, String> {
    let action = Action::Slow {
        round_trip: span::fixed(words[1])?,
        loss: uplink::loss(words[2])?,
    };
    Ok(Step::Act(action, scope.nodes(words[0])?))
}

fn flap(words: &[&str], scope: &mut Scope) -> Result<Step, String> {
    let times = words[1].parse().ok().filter(|times| *times > 0);
    Ok(Step::Flap {
        nodes: scope.nodes(words[0])?,
        times: times.ok_or_else(|| format!("`{}` is not a count; write one like `5`", words[1]))?,
        down: Span::parse(words[2])?,
        up: Span::parse(words[3])?,
    })
}

fn set_clock(words: &[&str], scope: &mut Scope) -> Result<Step, String> {
    let sign = if words[2] == "ahead" { 1 } else { -1 };
    let seconds = sign * span::fixed(words[1])?.as_secs().cast_signed();
    Ok(Step::Act(
        Action::SetClock { seconds },
        scope.nodes(words[0])?,
    ))
}

fn add(words: &[&str], scope: &mut Scope) -> Result<Step, String> {
    let node = scope.add_node()?;
    if node != words[0] {
        return Err(format!(
            "nodes are numbered in order; write `add {node} to {}`",
            words[1]
        ));
    }
    Ok(Step::Add {
        node,
        pool: scope.pool(words[1])?,
    })
}

fn assignment(word: &str) -> Result<(String, String), String> {
    let (key, value) = word
        .split_once('=')
        .ok_or_else(|| format!("`{word}` has no value; write `{word}=VALUE`"))?;
    Ok((key.to_owned(), value.trim_matches('"').to_owned()))
}

fn annotate(words: &[&str], scope: &mut Scope) -> Result<Step, String> {
    let (key, value) = assignment(words[1])?;
    Ok(Step::Act(
        Action::Annotate { key, value },
        scope.nodes(words[0])?,
    ))
}

fn configure(words: &[&str], scope: &mut Scope) -> Result<Step, String> {
    let (key, value) = assignment(words[1])?;
    let value = serde_json::from_str(&value).unwrap_or(value.into());
    Ok(Step::Configure {
        pool: scope.pool(words[0])?,
        key,
        value,
    })
}

fn pick(count: &str, role: &str, name: &str, scope: &mut Scope) -> Result<Step, String> {
    let role = match role.trim_end_matches('s') {
        "leader" => Role::Leader,
        "follower" => Role::Follower,
        "holder" => Role::Holder,
        _ => Role::Learner,
    };
    let count = match count.parse() {
        Ok(count @ 1..) => Some(count),
        _ if count == "all" => None,
        _ => {
            return Err(format!(
                "`{count}` is not a count; write a number above 0, or `all`"
            ));
        }
    };
    Ok(Step::Pick {
        role,
        count,
        name: scope.add_pick(name)?,
    })
}

fn run(words: &[&str], scope: &mut Scope) -> Result<Step, String> {
    let nodes = (words[1] != crate::CLOUD)
        .then(|| scope.nodes(words[1]))
        .transpose()?;
    Ok(Step::Run {
        nodes,
        command: words[2].to_owned(),
        mode: match words[0] {
            "await" => RunMode::UntilItSucceeds,
            "report" => RunMode::Reported,
            _ => RunMode::Once,
        },
    })
}
