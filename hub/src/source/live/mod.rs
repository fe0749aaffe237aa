//! Answers from the API server, recorded as they pass.
//!
//! A read gives `None` if the server cannot answer it. `is_cached` says whether there is something
//! to fall back on, and so whether a server that errs or stalls is worth waiting for.

mod list;
mod object;
mod overlong;
mod page_recorder;
mod requests;

pub(super) use self::requests::Live;
