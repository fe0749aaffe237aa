//! Answers from a caller's own views, for when the API server gives none.

mod continuation;
mod reads;
mod selection;

pub(super) use self::continuation::is_own_page;
pub(super) use self::reads::{Cached, Opening};
