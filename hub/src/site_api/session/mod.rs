//! Logs, exec, port-forward and restart, on this node's own pods.

mod audit;
mod log_file;
mod log_lines;
mod open;
mod options;
mod restart;
mod streams;

pub(super) use self::audit::Audit;
pub(super) use self::open::Sessions;
pub(super) use self::streams::{Input, SPDY, Session, received};
