//! Marks on resource versions.
//!
//! An informer ignores an update whose version is unchanged, so an overridden slice is served at
//! `<version>.<mark of its overrides>`. A list or bookmark carries the mark of all that the hub
//! went by, which tells a watch that resumes from it whether its client is still up to date.

use std::hash::{DefaultHasher, Hash, Hasher};

use http::Uri;

const PARAMETER: &str = "resourceVersion=";
const SEPARATOR: &str = ".hf";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Mark(u64);

impl Mark {
    /// Another release may hash otherwise, which costs its clients one list.
    pub(crate) fn of(value: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }

    pub(crate) fn on(self, version: impl std::fmt::Display) -> String {
        format!("{version}{SEPARATOR}{:x}", self.0)
    }
}

/// Takes the mark off the version that a request names, since the API server would refuse it.
pub(crate) fn take_from(uri: &mut Uri) -> Option<Mark> {
    let query = uri.query()?;
    let pair = query.split('&').find(|pair| pair.starts_with(PARAMETER))?;
    let (plain, mark) = pair.split_once(SEPARATOR)?;
    let mark = u64::from_str_radix(mark, 16).ok()?;
    *uri = format!("{}?{}", uri.path(), query.replacen(pair, plain, 1))
        .parse()
        .ok()?;
    Some(Mark(mark))
}
