//! What `doctor` has to say about one check.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Grade {
    Ok,
    /// The hub cannot tell, or the harm is not to the reboot itself.
    Warning,
    Missing,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Finding {
    pub(super) check: String,
    pub(super) grade: Grade,
    pub(super) detail: String,
}

pub(super) type Judgement = (Grade, String);

impl Finding {
    pub(super) fn new(check: &str, grade: Grade, detail: impl Into<String>) -> Self {
        let (check, detail) = (check.to_owned(), detail.into());
        Self {
            check,
            grade,
            detail,
        }
    }
}
