//! What goes into the judge of the uplink, and what comes out.

use std::time::Duration;

use super::cause::Cause;

/// The way to the API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Requests go over the node's own link.
    Direct {
        /// The address in use, by its place in the configured list.
        server: usize,
    },
    /// Requests go through the peer that the last ready probe of `server` went through.
    Relayed {
        /// A place past the end of the configured list.
        server: usize,
    },
    /// No address serves requests, so the cache answers.
    Down,
}

/// How a real request has gone wrong. None of these proves anything until probes agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// Its connection is silent, or cannot be opened.
    Silence,
    /// It failed, which one aggregated API or one pod's share of the server may explain.
    Failure,
    /// A request for the node's lease failed, which nothing of that kind explains.
    LeaseFailure,
}

/// One fresh connection that makes real requests, small and large.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The address to try, by its place in the configured list. A place past its end stands for a
    /// peer: the one in use if that is the place in use, and else any other.
    pub server: usize,
    pub(super) serial: u64,
}

/// News of a probe. Each probe ends with one of the last three.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// It has got further, and this is the cause if it gets no further still.
    Suspects(Cause),
    /// Its TCP connection took this long to open.
    Connected(Duration),
    /// Its TLS handshake took this long.
    Handshake(Duration),
    /// Its requests were served, each in about this time, and the server says that it is ready.
    Ready(Duration),
    /// Its requests were served, but the server is starting or stopping. That is good enough to
    /// stay with an address, and not to move to it: a starting server refuses what it will allow.
    Unready(Cause),
    /// Its requests were not served.
    Failed(Cause),
}

/// Something for the driver to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// Start a probe, which must end by itself.
    Probe(Probe),
    /// Drop all probes. The address in use, if there is one, is no longer on trial.
    EndProbes,
    /// End all connections of the last state, and go on in this one.
    Enter(State),
    /// Go on over this address of the node's own link. The relay works, so its requests may finish.
    Return(usize),
}
