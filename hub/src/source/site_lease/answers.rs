//! Turns each request for a site Lease into operations on the log.

use std::sync::Arc;

use holdfast_core::site_log::{FIRST_VERSION, MAX_LEASES, Operation, Record, Reply};
use holdfast_wire::accept::{Encoding, Form};
use holdfast_wire::object;
use holdfast_wire::request::{ApiRequest, ListOptions, Scope, Target};
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::rights::Rights;
use super::{edit, reads};
use crate::answer::site_leases::{self, no_quorum};
use crate::answer::{Answer, Content, Refusal, Single};
use crate::request::Request;
use crate::site_log::SiteLeases;
use crate::source::writes::Write;

/// A write reads first, and begins again if another has come between.
const TRIES: usize = 5;

/// `None` if it is the cloud's after all.
type Outcome = Result<Option<Answer>, Refusal>;

pub(in crate::source) struct SiteLeaseSource {
    pub log: SiteLeases,
    pub rights: Arc<Rights>,
    pub closing: CancellationToken,
}

impl SiteLeaseSource {
    pub fn may_answer(request: &Request) -> bool {
        match &request.asks {
            ApiRequest::Write(target) => {
                site_leases::are_leases(&target.resource) && target.subresource.is_empty()
            }
            read => read.resource_read().is_some_and(site_leases::are_leases),
        }
    }

    /// `body` is `None` if it is too long to hold.
    pub async fn answer(&self, request: &Request, body: Option<bytes::Bytes>) -> Outcome {
        let is_decided = |target: &Target| self.log.grants.borrow().cover(&key_of(target));
        match &request.asks {
            ApiRequest::Get(target) if is_decided(target) => self.get(request, target).await,
            ApiRequest::List(scope, options) | ApiRequest::Watch(scope, options) => {
                self.list(request, scope, options).await
            }
            ApiRequest::Write(target) => {
                let is_whole = body.is_some();
                let mut write = Write::new(request, target, body.unwrap_or_default());
                let is_of_all = target.name.is_empty() && write.method() != Method::POST;
                if is_of_all || !is_decided(&write.target) {
                    return Ok(None);
                }
                if !is_whole {
                    let words = "that is far too long for a site Lease";
                    return Err(Refusal::stated(StatusCode::PAYLOAD_TOO_LARGE, words));
                }
                if write.target.name.is_empty() {
                    write.target.name = generated_name(&write);
                }
                self.write(&write).await
            }
            _ => Ok(None),
        }
    }

    async fn get(&self, request: &Request, target: &Target) -> Outcome {
        self.rights.check(request, "get", target).await?;
        Ok(match self.log.ask(Operation::Get(key_of(target))).await {
            Reply::Record(Some(record)) => Some(shown(request, target, &record)),
            Reply::Record(None) => Some(not_found(target)),
            other => refusal_of(&other)?,
        })
    }

    async fn list(&self, request: &Request, scope: &Scope, options: &ListOptions) -> Outcome {
        let expired = || Refusal::stated(StatusCode::GONE, "that version is gone; list again");
        if !site_leases::is_all_decided(&self.log.grants.borrow(), scope) {
            // The API server would wait for such a version for ever.
            let is_of_site = options.version.is_some_and(|it| it >= FIRST_VERSION);
            return if is_of_site { Err(expired()) } else { Ok(None) };
        }
        let is_watch = matches!(request.asks, ApiRequest::Watch(..));
        let target = Target {
            namespace: scope.namespace.clone(),
            name: scope.name().unwrap_or_default().to_owned(),
            ..Target::nowhere()
        };
        let verb = if is_watch { "watch" } else { "list" };
        self.rights.check(request, verb, &target).await?;
        let (ledger, encoding) = (site_leases::ledger(&self.log).await?, encoding_for(request));
        let content = if !site_leases::is_all_decided(&ledger.grants, scope) {
            return Err(no_quorum());
        } else if is_watch {
            let closing = self.closing.clone();
            Content::Events(reads::events(
                &self.log,
                &ledger,
                (scope, options),
                encoding,
                closing,
            ))
        } else if options.continue_token.is_some()
            || (options.exact && options.limit.is_none() && options.version != Some(ledger.version))
        {
            return Err(expired());
        } else {
            Content::Page(reads::page(&ledger, scope, encoding))
        };
        Ok(Some(Answer::from_cache(Timestamp::now(), content)))
    }

    async fn write(&self, write: &Write<'_>) -> Outcome {
        let (request, target, key) = (write.request, &write.target, key_of(&write.target));
        (self.rights.check(request, &write.right().verb, target)).await?;
        for _ in 0..TRIES {
            let old = match self.log.ask(Operation::Get(key.clone())).await {
                Reply::Record(old) => old,
                other => return refusal_of(&other),
            };
            let (operation, status) = match (old, write.method()) {
                (Some(_), &Method::POST) => {
                    let status = Answer::json(Timestamp::now(), &Refusal::already_exists(target));
                    return Ok(Some(status.with_status(StatusCode::CONFLICT)));
                }
                (Some(old), &Method::DELETE) => {
                    edit::check_deletion(write, &old)?;
                    (Operation::Delete(key.clone(), old.version), StatusCode::OK)
                }
                (Some(old), _) => {
                    let (_, lease) = edit::outcome(write, Some(&old))?;
                    (
                        Operation::Update(key.clone(), old.version, lease),
                        StatusCode::OK,
                    )
                }
                (None, _) if !edit::may_create(write) => return Ok(Some(not_found(target))),
                (None, _) => {
                    self.rights.check(request, "create", target).await?;
                    let (uid, lease) = edit::outcome(write, None)?;
                    (
                        Operation::Create(key.clone(), uid, lease),
                        StatusCode::CREATED,
                    )
                }
            };
            let answer = match self.log.ask(operation).await {
                Reply::Conflict => continue,
                Reply::Record(Some(record)) => shown(request, target, &record),
                Reply::Record(None) => {
                    let done = json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"});
                    Answer::json(Timestamp::now(), &done)
                }
                other => return refusal_of(&other),
            };
            return Ok(Some(answer.with_status(status)));
        }
        Err(edit::conflict(target))
    }
}

fn key_of(target: &Target) -> String {
    object::key(&target.namespace, &target.name)
}

fn generated_name(write: &Write<'_>) -> String {
    let lease = write.json().unwrap_or_default();
    let prefix = lease["metadata"]["generateName"]
        .as_str()
        .filter(|it| !it.is_empty());
    let suffix = String::from_iter(std::iter::repeat_with(fastrand::lowercase).take(5));
    prefix
        .map(|prefix| format!("{prefix}{suffix}"))
        .unwrap_or_default()
}

/// A client that prefers a table or metadata takes whole objects in JSON too.
fn encoding_for(request: &Request) -> Encoding {
    let whole = request.accepted.iter().find(|it| it.form == Form::Whole);
    whole.map_or(Encoding::Json, |it| it.encoding)
}

fn shown(request: &Request, target: &Target, record: &Record) -> Answer {
    let single = Single {
        type_meta: site_leases::type_of("Lease"),
        item: site_leases::item(
            &key_of(target),
            record,
            record.version,
            encoding_for(request),
        ),
        verbatim: None,
    };
    Answer::from_cache(Timestamp::now(), Content::Object(single))
}

fn not_found(target: &Target) -> Answer {
    Answer::json(Timestamp::now(), &Refusal::not_found(target)).with_status(StatusCode::NOT_FOUND)
}

fn refusal_of(reply: &Reply) -> Outcome {
    Err(match reply {
        Reply::NotCovered => return Ok(None),
        Reply::Doubted => Refusal::stated(
            StatusCode::SERVICE_UNAVAILABLE,
            "the site's hubs have restarted, and this Lease may still be held; try again later",
        ),
        Reply::Full => Refusal::stated(
            StatusCode::FORBIDDEN,
            format!("the pool has {MAX_LEASES} site Leases, and can take no more"),
        ),
        _ => no_quorum(),
    })
}
