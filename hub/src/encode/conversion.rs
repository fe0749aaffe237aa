//! Serves what was cached in one encoding in the other, and says what that loses.

use std::collections::BTreeSet;

use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::convert;
use holdfast_wire::object::TypeMeta;
use http::HeaderMap;
use http::header::WARNING;

use crate::access::Caller;
use crate::answer::{Item, Member, Origin, Page};
use crate::request::Request;

const MAX_NAMED_FIELDS: usize = 8;

/// The fields that a newer API server sent and the conversions of one answer had to drop.
#[derive(Default)]
pub(super) struct Losses(BTreeSet<String>);

/// The encoding to send. Nothing is converted for a client that accepts what the hub has.
pub(super) fn wanted(
    request: &Request,
    origin: Origin,
    held: Encoding,
    type_meta: &TypeMeta,
) -> Encoding {
    let is_of_form = |accepted: &&Representation| Some(accepted.form) == type_meta.form();
    let mut encodings = (request.accepted.iter().filter(is_of_form)).map(|it| it.encoding);
    if matches!(origin, Origin::Server) || encodings.clone().any(|encoding| encoding == held) {
        return held;
    }
    encodings.next().unwrap_or(held)
}

impl Losses {
    pub(super) fn convert(
        &mut self,
        type_meta: &TypeMeta,
        item: Item,
        to: Encoding,
    ) -> Option<Item> {
        if item.encoding == to {
            return Some(item);
        }
        let converted = convert::convert(type_meta, item.object(), to).ok()?;
        let room = MAX_NAMED_FIELDS.saturating_sub(self.0.len());
        self.0.extend(converted.lost.into_iter().take(room));
        Some(Item {
            encoding: to,
            bytes: converted.bytes.into(),
            ..item
        })
    }

    /// Each member's length in `to`. Headers go first, and a protobuf list starts with its length,
    /// so a page is converted once to learn these, and again as its client takes it.
    pub(super) async fn measure(
        &mut self,
        caller: &Caller,
        page: &Page,
        to: Encoding,
    ) -> Option<Vec<usize>> {
        if page.encoding == to {
            return Some(page.members.iter().map(Member::length).collect());
        }
        let (type_meta, mut turn) = (page.member_type(), caller.turn().await);
        let mut lengths = Vec::with_capacity(page.members.len());
        for member in &page.members {
            let item = self.convert(&type_meta, member.open(page.encoding)?, to)?;
            lengths.push(item.bytes.len());
            turn.worked_on(member.length() + item.bytes.len()).await;
        }
        Some(lengths)
    }

    pub(super) fn warn(self, headers: &mut HeaderMap) {
        if self.0.is_empty() {
            return;
        }
        // A field's name comes from outside, and must stay within its quoted string.
        let is_plain = |c: char| c.is_ascii_graphic() && !"\"\\".contains(c);
        let names = self
            .0
            .iter()
            .map(|name| name.replace(|c| !is_plain(c), "?"));
        let warning = format!(
            "299 - \"holdfast: converted from the cache without these fields, which this hub does not know: {}\"",
            Vec::from_iter(names).join(", ")
        );
        headers.extend(warning.parse().map(|value| (WARNING, value)));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// No real API server is newer than the hub's schema, so the object is made here.
    #[test]
    fn a_lost_field_is_named_in_a_warning_that_it_cannot_break() {
        let service = json!({"metadata": {"name": "a"}, "spec": {"future": 1, "x\"\r\ny": 2}});
        let item = Item {
            key: "/a".into(),
            version: 1,
            encoding: Encoding::Json,
            bytes: service.to_string().into(),
        };
        let type_meta = TypeMeta {
            kind: "Service".into(),
            api_version: "v1".into(),
        };
        let (mut losses, mut headers) = (Losses::default(), HeaderMap::new());
        losses
            .convert(&type_meta, item, Encoding::Protobuf)
            .unwrap();
        losses.warn(&mut headers);
        let warning = headers[WARNING].to_str().unwrap();
        assert!(warning.starts_with("299 - \"") && warning.contains("spec.future, spec.x"));
        assert_eq!(warning.matches('"').count(), 2);
    }
}
