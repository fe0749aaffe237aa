//! Answers that are repeated word for word: reviews, pods' own tokens, and refused gets.

use std::sync::Arc;

use holdfast_wire::accept::Encoding;
use holdfast_wire::protobuf::{find, integer, text};
use holdfast_wire::request::{Resource, Target};
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::Value;

use super::write::{Write, fingerprint, right_of};
use crate::access::Credential;
use crate::answer::{Answer, Refusal};
use crate::cache::{self, Bearer, Cache, Identity, Outcome, Question, Right};
use crate::message::Fetched;
use crate::request::Request;
use crate::source::token;

const SPEC: u64 = 2;
const STATUS: u64 = 3;
const MAX_ANSWER_SIZE: usize = 256 << 10;

#[derive(Clone)]
pub(in crate::source) struct Repeats(pub Arc<Cache>);

pub(super) fn covers(write: &Write<'_>) -> bool {
    let Resource { api_version, .. } = &write.target.resource;
    let is_review =
        ["authentication.k8s.io/v1", "authorization.k8s.io/v1"].contains(&api_version.as_str());
    write.method() == Method::POST && (is_review || token::is_request(&write.target))
}

impl Repeats {
    pub(super) fn remember(
        &self,
        identity: Identity,
        write: &Write<'_>,
        fetched: &Fetched,
    ) -> Option<()> {
        let (encoding, body) = fetched
            .success()
            .filter(|(_, body)| body.len() <= MAX_ANSWER_SIZE)?;
        let (credentials, now) = (&self.0.credentials, Timestamp::now());
        let outcome = if token::is_request(&write.target) {
            let (token, _) = token::read_status(encoding, body)?;
            // One for another audience is no credential for the API.
            let own = crate::access::bearer_token(&write.request.head.headers);
            let opens_api = token::asks_for_the_api(write.encoding(), &write.body)
                || own.is_some_and(|own| cache::has_audiences_of(&token, own));
            Outcome::Token(opens_api.then(|| credentials.trust_minted(&token, now)))
        } else {
            let token = reviewed_token(write);
            let bearer = token.as_deref().map(Bearer::new);
            Outcome::Review {
                is_granted: is_granted(encoding, body),
                token: bearer.filter(|bearer| credentials.holder(*bearer).is_some()),
                expires: token.as_deref().and_then(cache::expiry_of),
            }
        };
        (self.0.documents).remember(identity, question(write)?, outcome, (encoding, body), now);
        Some(())
    }

    pub(super) fn answer(&self, identity: Identity, write: &Write<'_>) -> Option<Answer> {
        let recalled = self.0.documents.recall(identity, &question(write)?)?;
        if let Outcome::Review {
            token: Some(token), ..
        } = recalled.exchange.outcome
        {
            self.0.credentials.holder(token)?;
        }
        let media_type = recalled.exchange.encoding.media_type();
        let answer = Answer::document(recalled.confirmed, media_type, recalled.body);
        Some(answer.with_status(StatusCode::CREATED))
    }

    /// Some programs do without an object that they may not read, and give up on any other error.
    pub(in crate::source) fn remember_forbidden(&self, request: &Request, target: &Target) {
        if let Some(identity @ Identity::Account(_)) = request.caller.identity() {
            let (question, nothing) = (get_of(target), (Encoding::Json, &[][..]));
            (self.0.documents).remember(
                identity,
                question,
                Outcome::Forbidden,
                nothing,
                Timestamp::now(),
            );
        }
    }

    pub(in crate::source) fn forbidden(
        &self,
        request: &Request,
        target: &Target,
    ) -> Option<Answer> {
        let recalled = self
            .0
            .documents
            .recall(request.caller.reader().ok()?, &get_of(target))?;
        let answer = Answer::json(recalled.confirmed, &Refusal::forbidden(target));
        Some(answer.with_status(StatusCode::FORBIDDEN))
    }

    /// Notes for `doctor` that a pod's request, which the API server answered, would fail offline.
    pub(in crate::source) fn note_unanswerable(&self, request: &Request, target: Option<&Target>) {
        let (Some(identity), Credential::Bearer(bearer)) =
            (request.caller.identity(), request.caller.credential)
        else {
            return;
        };
        let (method, path) = (&request.head.method, request.head.uri.path());
        let pod_uid = self.0.credentials.pod_of(bearer);
        // One note for a resource, however many objects the pod writes.
        let right = match target {
            Some(target) => Right {
                name: String::new(),
                ..right_of(method, target)
            },
            None => Right {
                name: path.chars().take(200).collect(),
                ..right_of(method, &Target::nowhere())
            },
        };
        let question = Question {
            right,
            detail: format!("by pod {}", pod_uid.as_deref().unwrap_or_default()),
        };
        let (outcome, nothing) = (Outcome::Unanswerable { pod_uid }, (Encoding::Json, &[][..]));
        (self.0.documents).remember(identity, question, outcome, nothing, Timestamp::now());
    }
}

fn get_of(target: &Target) -> Question {
    Question {
        right: right_of(&Method::GET, target),
        detail: String::new(),
    }
}

fn question(write: &Write<'_>) -> Option<Question> {
    let mut asked = match write.encoding() {
        Encoding::Json => serde_json::to_vec(&write.json()?["spec"]).ok()?,
        Encoding::Protobuf => find(write.object()?.bytes, &[SPEC]).ok()?.to_vec(),
    };
    // This one's answer describes the very token.
    if write.target.resource.plural == "selfsubjectreviews" {
        asked = format!("{:?}", write.request.caller.credential).into_bytes();
    }
    Some(Question {
        right: write.right(),
        detail: fingerprint(&asked),
    })
}

fn reviewed_token(write: &Write<'_>) -> Option<String> {
    match write.encoding() {
        _ if write.target.resource.plural != "tokenreviews" => None,
        Encoding::Json => Some(write.json()?["spec"]["token"].as_str()?.to_owned()),
        Encoding::Protobuf => text(write.object()?.bytes, &[SPEC, 1]).ok(),
    }
}

/// `authenticated` and `allowed` are each the first field of a status.
fn is_granted(encoding: Encoding, review: &[u8]) -> bool {
    match (
        encoding,
        holdfast_wire::object::Object::open(encoding, review),
    ) {
        (Encoding::Protobuf, Ok((_, review))) => integer(review.bytes, &[STATUS, 1]) == Ok(1),
        _ => serde_json::from_slice(review).is_ok_and(|it: Value| {
            it["status"]["authenticated"] == true || it["status"]["allowed"] == true
        }),
    }
}
