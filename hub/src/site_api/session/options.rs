//! The query of a request for logs or exec.

use std::str::FromStr;

use http::StatusCode;

use crate::answer::Refusal;

pub(super) struct Options(Vec<(String, String)>);

impl Options {
    pub(super) fn parse(query: &str) -> Self {
        Self(
            form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .collect(),
        )
    }

    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        (self.0.iter()).filter_map(move |(key, value)| (key == name).then_some(value.as_str()))
    }

    /// As the API server reads one.
    pub(super) fn flag(&self, name: &str) -> bool {
        (self.all(name).next()).is_some_and(|it| it != "0" && !it.eq_ignore_ascii_case("false"))
    }

    pub(super) fn value<T: FromStr>(&self, name: &str) -> Result<Option<T>, Refusal> {
        let invalid = |text| {
            Refusal::stated(
                StatusCode::BAD_REQUEST,
                format!("{name} cannot be {text:?}"),
            )
        };
        (self
            .all(name)
            .next()
            .map(|text| text.parse().map_err(|_| invalid(text))))
        .transpose()
    }
}
