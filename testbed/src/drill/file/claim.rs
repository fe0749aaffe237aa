//! What a drill can say about a cluster: a state at one moment, or an expectation of its history.

use super::sentence::{self, Form};
use super::{Nodes, Scope, Span};

/// Something that is true or not at one moment.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::drill) enum State {
    Nodes(Nodes, Standing),
    DelegatedBy(Nodes, Nodes),
    LeaderAmong(Nodes),
    HolderAmong(Nodes),
    Formed(String),
    WorkloadWhole,
}

/// How one node stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::drill) enum Standing {
    Ready,
    NotReady,
    Delegated,
    Held,
    Clean,
    Evicted,
    Serving,
    NotServing,
}

/// Something that is true or not of a whole history.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::drill) enum Expectation {
    Each(Nodes, Record),
    Answers {
        service: String,
        from: Nodes,
        longest_gap: Span,
    },
    SiteLease(Tenure),
    NewLeaderWithin(Span),
    UnreadyStayUnready,
    Promise,
}

/// What the candidates for the site Lease saw.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::drill) enum Tenure {
    OneHolder,
    Linearizable,
    Unbroken,
    NoGapOver(Span),
}

/// What one node's history shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::drill) enum Record {
    PodsKept,
    NeverEvicted,
    UnreadyOnce,
    EndpointsKept,
    Rescheduled,
    StaysReady,
    RenewedEvery(Span),
    EndpointsGoWithin(Span),
    EndpointsOutlast(Span),
}

macro_rules! of_nodes {
    ($pattern:literal, $whole:path, $part:expr) => {
        Form {
            pattern: $pattern,
            meaning: |words, scope| Ok($whole(scope.nodes(words[0])?, $part)),
        }
    };
}

macro_rules! timed {
    ($pattern:literal, $record:path) => {
        Form {
            pattern: $pattern,
            meaning: |words, scope| {
                Ok(Expectation::Each(
                    scope.nodes(words[0])?,
                    $record(Span::parse(words[1])?),
                ))
            },
        }
    };
}

#[rustfmt::skip]
pub(super) const STATES: &[Form<State>] = &[
    of_nodes!("NODES is ready", State::Nodes, Standing::Ready),
    of_nodes!("NODES is not ready", State::Nodes, Standing::NotReady),
    of_nodes!("NODES is delegated", State::Nodes, Standing::Delegated),
    of_nodes!("NODES is held", State::Nodes, Standing::Held),
    of_nodes!("NODES is clean", State::Nodes, Standing::Clean),
    of_nodes!("NODES is evicted", State::Nodes, Standing::Evicted),
    of_nodes!("NODES has endpoints", State::Nodes, Standing::Serving),
    of_nodes!("NODES has no endpoints", State::Nodes, Standing::NotServing),
    Form { pattern: "NODES is delegated by NODES", meaning: |w, scope| Ok(State::DelegatedBy(scope.nodes(w[0])?, scope.nodes(w[1])?)) },
    Form { pattern: "the leader is among NODES", meaning: |w, scope| scope.nodes(w[0]).map(State::LeaderAmong) },
    Form { pattern: "the holder is among NODES", meaning: |w, scope| scope.nodes(w[0]).map(State::HolderAmong) },
    Form { pattern: "POOL is formed", meaning: |w, scope| scope.pool(w[0]).map(State::Formed) },
    Form { pattern: "the workload is whole", meaning: |_, _| Ok(State::WorkloadWhole) },
];

#[rustfmt::skip]
pub(super) const EXPECTATIONS: &[Form<Expectation>] = &[
    of_nodes!("the pods on NODES are kept", Expectation::Each, Record::PodsKept),
    of_nodes!("the pods on NODES are never evicted", Expectation::Each, Record::NeverEvicted),
    of_nodes!("the pods on NODES turn unready once", Expectation::Each, Record::UnreadyOnce),
    of_nodes!("the pods on NODES are rescheduled", Expectation::Each, Record::Rescheduled),
    of_nodes!("the endpoints on NODES are kept", Expectation::Each, Record::EndpointsKept),
    of_nodes!("NODES stays ready", Expectation::Each, Record::StaysReady),
    timed!("the lease of NODES is renewed every DURATION", Record::RenewedEvery),
    timed!("the endpoints on NODES go within DURATION", Record::EndpointsGoWithin),
    timed!("the endpoints on NODES outlast DURATION", Record::EndpointsOutlast),
    Form { pattern: "the service NAME answers from NODES with no gap over DURATION", meaning: |w, scope| Ok(Expectation::Answers { service: w[0].to_owned(), from: scope.nodes(w[1])?, longest_gap: Span::parse(w[2])? }) },
    Form { pattern: "the site lease has one holder", meaning: |_, _| Ok(Expectation::SiteLease(Tenure::OneHolder)) },
    Form { pattern: "the site lease is linearizable", meaning: |_, _| Ok(Expectation::SiteLease(Tenure::Linearizable)) },
    Form { pattern: "the site lease keeps its holder", meaning: |_, _| Ok(Expectation::SiteLease(Tenure::Unbroken)) },
    Form { pattern: "the site lease is held with no gap over DURATION", meaning: |w, _| Ok(Expectation::SiteLease(Tenure::NoGapOver(Span::parse(w[0])?))) },
    Form { pattern: "a new leader takes over within DURATION", meaning: |w, _| Span::parse(w[0]).map(Expectation::NewLeaderWithin) },
    Form { pattern: "the unready pods stay unready", meaning: |_, _| Ok(Expectation::UnreadyStayUnready) },
    Form { pattern: "the promise holds", meaning: |_, _| Ok(Expectation::Promise) },
];

pub(super) fn parse_expectation(text: &str, scope: &mut Scope) -> Result<Expectation, String> {
    sentence::parse(EXPECTATIONS, text, scope).unwrap_or_else(|| {
        let patterns = EXPECTATIONS.iter().map(|form| form.pattern.to_owned());
        let nearest = sentence::nearest_pattern(text, patterns);
        Err(format!(
            "`{}` is not an expectation; did you mean `{nearest}`?",
            text.trim()
        ))
    })
}
