//! Overrides in the answers to gets and lists, and the way to those of watches.

use std::sync::Arc;

use holdfast_core::routing::Knowledge;
use holdfast_wire::accept::Form;
use holdfast_wire::request::{ApiRequest, Scope, Target};
use tokio::sync::watch::Receiver;

use super::plan::{self, Override, Plan};
use super::slice::{self, Slice};
use super::steering::{self, Steering};
use super::view::SliceReader;
use super::watch;
use crate::answer::{Content, Item, Member, Refusal, Single};
use crate::cache::Views;
use crate::pod_reports::Briefed;
use crate::pool::SiteStatus;
use crate::request::Request;
use crate::rewrite::gathering;

const SLICES: (&str, &str) = ("discovery.k8s.io/v1", "endpointslices");

pub(crate) struct Router {
    views: Arc<Views>,
    steering: Receiver<Arc<Steering>>,
}

#[derive(Debug, serde::Serialize)]
pub(crate) struct RoutingStatus {
    enabled: bool,
    overrides: Vec<Override>,
}

impl Router {
    pub(crate) fn start(
        views: Arc<Views>,
        knowledge: Receiver<Option<Arc<Knowledge>>>,
        site: Receiver<SiteStatus>,
        briefed: Briefed,
    ) -> Self {
        let steering = steering::follow(views.clone(), knowledge, site, briefed);
        Self { views, steering }
    }

    /// What is overridden now in the slices that the cache holds.
    pub(crate) fn status(&self) -> RoutingStatus {
        let steering = self.steering.borrow().clone();
        let enabled = steering.knowledge.is_some();
        let mut overrides = Vec::new();
        if !steering.is_inert() {
            let census = self.views.census(SLICES.0, SLICES.1).into_iter();
            let slices = census.filter_map(|(key, (encoding, stored))| {
                Slice::read(&Item::open(key, encoding, &stored)?)
            });
            overrides = plan::overrides(steering, &Vec::from_iter(slices));
        }
        RoutingStatus { enabled, overrides }
    }

    /// Changes all the slices there are as a client that lists them would see them.
    pub(crate) fn steer_all(&self, items: &mut [Item]) {
        let slices = Vec::from_iter(items.iter().filter_map(Slice::read));
        let plan = Plan::new(self.steering.borrow().clone(), &slices);
        for item in items {
            if let Some(steered) = plan.steer_item(item) {
                item.bytes = steered.bytes.into();
            }
        }
    }

    pub(in crate::rewrite) fn wants(request: &Request) -> bool {
        (request.asks.resource_read()).is_some_and(|resource| resource.is(SLICES.0, SLICES.1))
    }

    pub(in crate::rewrite) async fn apply(
        &self,
        request: &Request,
        content: Content,
    ) -> Result<Content, Refusal> {
        let steering = self.steering.borrow().clone();
        Ok(match (&request.asks, content) {
            (ApiRequest::Watch(scope, options), Content::Events(mut events)) => {
                if events.representation.form == Form::Whole {
                    let (reader, steering) = (self.reader(request, scope), self.steering.clone());
                    events = watch::steer(events, reader, steering, options, request.mark).await;
                }
                Content::Events(events)
            }
            (_, content) if steering.is_inert() => content,
            (ApiRequest::Get(target), Content::Object(single)) => {
                let namespace = Target {
                    name: String::new(),
                    ..target.clone()
                };
                let plan = self
                    .reader(request, &namespace.scope())
                    .plan(steering)
                    .await;
                Content::Object(steer_one(&plan, single))
            }
            (ApiRequest::List(scope, _), content) => {
                self.steer_list(request, scope, steering, content).await?
            }
            (_, content) => content,
        })
    }

    async fn steer_list(
        &self,
        request: &Request,
        scope: &Scope,
        steering: Arc<Steering>,
        content: Content,
    ) -> Result<Content, Refusal> {
        let mut gathered = match gathering::gather(content, |_| false).await? {
            Ok(gathered) if gathered.page.head.type_meta.form() == Some(Form::Whole) => gathered,
            Ok(of_metadata) => return Ok(of_metadata.into_content(false)),
            // The watch that follows it brings the overrides.
            Err(content) => return Ok(content),
        };
        let plan = self.reader(request, scope).plan(steering).await;
        let (page, mut turn) = (&mut gathered.page, request.caller.turn().await);
        // A client resumes from its first page's version, whatever the later pages hold.
        let mut is_changed = !page.head.meta.continue_token.is_empty();
        for member in &mut page.members {
            let item = member.open(page.encoding).ok_or(Refusal::NotCached)?;
            if let Some(steered) = plan.steer_item(&item) {
                let bytes = steered.bytes.into();
                (*member, is_changed) = (Member::Rewritten(Box::new(Item { bytes, ..item })), true);
            }
            turn.worked_on(member.length() * slice::PARSING_COST).await;
        }
        if is_changed {
            let version = &mut page.head.meta.resource_version;
            *version = plan.steering.mark.on(&version);
        }
        Ok(gathered.into_content(is_changed))
    }

    fn reader(&self, request: &Request, scope: &Scope) -> SliceReader {
        SliceReader::new(self.views.clone(), request.caller.clone(), scope.clone())
    }
}

fn steer_one(plan: &Plan, mut single: Single) -> Single {
    if single.type_meta.form() == Some(Form::Whole)
        && let Some(steered) = plan.steer_item(&single.item)
    {
        (single.item.bytes, single.verbatim) = (steered.bytes.into(), None);
    }
    single
}
