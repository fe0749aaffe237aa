//! Picks the answer to each request.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use holdfast_proto::peer::{Action, Opening};
use holdfast_wire::accept::Encoding;
use holdfast_wire::object;
use holdfast_wire::request::{ApiRequest, Resource, Target};
use holdfast_wire::table::Kind;
use http::header::{CONTENT_TYPE, WARNING};
use http::{HeaderValue, Method, StatusCode};
use jiff::Timestamp;

use super::discovery;
use super::render::Query;
use super::upgrade::Upgrade;
use super::watch::Watches;
use crate::answer::{Answer, Content, Refusal};
use crate::body::{self, Body};
use crate::request::Request;
use crate::site_api::directory::Directory;
use crate::site_api::entry::aside;
use crate::site_api::policy::{Asker, Policy, Reach};
use crate::site_api::session::{Input, Session, Sessions};

const READ_ONLY: &str =
    "site access is read-only, since only the cloud's API server can change an object";
const SERVED: &str = "site access serves only pods, nodes, services, endpointslices and events, and changes nothing; ask the cloud's API server";

pub(in crate::site_api) struct Routes {
    directory: Arc<Directory>,
    sessions: Arc<Sessions>,
    policy: Policy,
    watches: Arc<Watches>,
}

impl Routes {
    pub fn new(directory: Arc<Directory>, sessions: Arc<Sessions>, policy: Policy) -> Self {
        let watches = Arc::new(Watches::new(directory.clone(), policy.clone()));
        Self {
            directory,
            sessions,
            policy,
            watches,
        }
    }

    pub async fn answer(&self, request: &Request) -> Result<Answer, Refusal> {
        let (path, now) = (request.head.uri.path(), Timestamp::now());
        // Also under `none`, or kubectl would never come to hear why it is refused.
        if request.asks == ApiRequest::Discovery {
            let document = discovery::document(path, || self.directory.own.node());
            let document =
                document.ok_or_else(|| Refusal::stated(StatusCode::NOT_FOUND, SERVED))?;
            return Ok(Answer::json(now, &document));
        }
        // With no schema to check it against, `kubectl apply` goes on to hear why it is refused.
        if path == "/openapi/v2" {
            return Ok(Answer::document(now, "application/octet-stream", ""));
        }
        self.policy.require(&Asker::ThisNode, Reach::Everything)?;
        if let Some(opening) = opening(request) {
            return self.session(request, opening).await;
        }
        let query = |resource: &Resource, scope| {
            Query::new(request, Kind::of(resource).ok_or_else(unserved)?, scope)
        };
        match &request.asks {
            // `kubectl scale` 1.31 prints a warning, but no error of the get that it begins with.
            ApiRequest::Get(target) if target.resource.api_version == "apps/v1" => {
                let (code, status) = unserved().status();
                let (status, why) = (body::whole(status.to_string()), [READ_ONLY.to_owned()]);
                Ok(answer(Encoding::Json.media_type(), status, &why).with_status(code))
            }
            ApiRequest::Get(target) => {
                self.get(query(&target.resource, target.scope())?, target)
                    .await
            }
            ApiRequest::List(scope, _) => self.list(query(&scope.resource, scope.clone())?).await,
            ApiRequest::Watch(scope, options) => {
                let frames = self
                    .watches
                    .open(query(&scope.resource, scope.clone())?, options)?;
                Ok(answer(Encoding::Json.media_type(), frames, &[]))
            }
            ApiRequest::Write(target) => Err(read_only(&request.head.method, target)),
            _ if request.head.method != Method::GET => {
                Err(Refusal::stated(StatusCode::FORBIDDEN, READ_ONLY))
            }
            _ if request
                .head
                .uri
                .query()
                .is_some_and(|it| it.contains("Selector=")) =>
            {
                Err(Refusal::BadRequest("the selector cannot be read"))
            }
            _ => Err(unserved()),
        }
    }

    /// Opens a session on whichever node has the pod.
    pub async fn open(&self, opening: Opening, input: Input) -> Result<Session, Refusal> {
        self.policy.require(&Asker::ThisNode, Reach::Everything)?;
        let key = object::key(&opening.namespace, &opening.pod);
        let listing = self.directory.list_for(Kind::Pod, &key).await?;
        match listing.entries.get(&key).map(|entry| &entry.peer) {
            Some(Some(peer)) => self.directory.peers.open(peer, opening, input).await,
            Some(None) => self.sessions.open(opening, Asker::ThisNode, input).await,
            None => Err(unknown(&key, &listing.warnings).unwrap_or_else(|| {
                Refusal::stated(
                    StatusCode::NOT_FOUND,
                    format!("there is no pod {key} at this site"),
                )
            })),
        }
    }

    async fn session(&self, request: &Request, opening: Opening) -> Result<Answer, Refusal> {
        if opening.action() == Action::Logs {
            let session = self.open(opening, stream::empty().boxed()).await?;
            return Ok(answer(
                "text/plain",
                body::streamed(session.output.err_into()),
                &[],
            ));
        }
        let (upgrade, input) = Upgrade::of(request)?;
        upgrade.join(self.open(opening, input).await?)
    }

    async fn get(&self, query: Query, target: &Target) -> Result<Answer, Refusal> {
        let key = object::key(&target.namespace, &target.name);
        let listing = self.directory.list_for(query.kind, &key).await?;
        let Some(entry) = listing.entries.get(&key) else {
            let absent = Answer::json(Timestamp::now(), &Refusal::not_found(target));
            return unknown(&target.name, &listing.warnings)
                .map_or(Ok(absent.with_status(StatusCode::NOT_FOUND)), Err);
        };
        let object = body::whole(query.one(&entry.json));
        Ok(answer(
            Encoding::Json.media_type(),
            object,
            &listing.warnings,
        ))
    }

    async fn list(&self, query: Query) -> Result<Answer, Refusal> {
        let mut listing = self.directory.list(query.kind).await?;
        let (warnings, watches) = (std::mem::take(&mut listing.warnings), self.watches.clone());
        let list = aside(move || {
            let selected = query.select(listing);
            query.list(selected.values(), &watches.remember(&selected).to_string())
        });
        Ok(answer(
            Encoding::Json.media_type(),
            body::whole(list.await?),
            &warnings,
        ))
    }
}

fn opening(request: &Request) -> Option<Opening> {
    let (uri, headers) = (&request.head.uri, &request.head.headers);
    let ApiRequest::Write(target) = ApiRequest::parse("POST", uri.path(), "") else {
        return None;
    };
    let action = match (target.subresource.as_str(), &request.head.method) {
        _ if Kind::of(&target.resource) != Some(Kind::Pod) => return None,
        ("log", &Method::GET) => Action::Logs,
        ("exec", _) => Action::Exec,
        ("portforward", _) => Action::PortForward,
        _ => return None,
    };
    let protocols = headers
        .get_all(Session::PROTOCOL_HEADER)
        .iter()
        .flat_map(HeaderValue::to_str);
    Some(Opening {
        action: action.into(),
        namespace: target.namespace,
        pod: target.name,
        query: uri.query().unwrap_or_default().to_owned(),
        protocols: protocols.map(str::to_owned).collect(),
    })
}

fn answer(media_type: &'static str, body: Body, warnings: &[String]) -> Answer {
    let mut answer = Answer::from_cache(Timestamp::now(), Content::Opaque(body));
    let headers = &mut answer.head.headers;
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    for warning in warnings {
        let text = warning.replace(
            |c: char| !(' '..='~').contains(&c) || "\"\\".contains(c),
            "?",
        );
        if let Ok(value) = format!("299 - \"{text}\"").parse() {
            headers.append(WARNING, value);
        }
    }
    answer
}

/// An object that an incomplete list lacks is not known to be absent.
fn unknown(name: &str, gaps: &[String]) -> Option<Refusal> {
    let words = format!("{name:?} is not known here, but {}", gaps.first()?);
    Some(Refusal::stated(StatusCode::SERVICE_UNAVAILABLE, words))
}

fn unserved() -> Refusal {
    Refusal::stated(StatusCode::FORBIDDEN, SERVED)
}

fn read_only(method: &Method, target: &Target) -> Refusal {
    let Target {
        namespace, name, ..
    } = target;
    let words = match *method == Method::DELETE && Kind::of(&target.resource) == Some(Kind::Pod) {
        true => format!(
            "{READ_ONLY}; to restart this pod in place, run `holdfast-hub restart -n {namespace} {name}`"
        ),
        false => READ_ONLY.to_owned(),
    };
    Refusal::stated(StatusCode::FORBIDDEN, words)
}
