//! Overrides in the answers to gets and lists.

use holdfast_wire::accept::{Encoding, Form};
use holdfast_wire::list::{self, ListReader};
use holdfast_wire::object::Object;
use holdfast_wire::request::{Scope, Target};

use super::plan::{Cached, Plan};
use crate::body::{self, Payload};
use crate::proxy::exchange::{self, Exchange, Fetched};
use crate::proxy::reply::{self, Refusal, Reply};

/// A longer list passes as it is, and the watch that follows it brings the overrides.
const MAX_LIST_SIZE: usize = 32 << 20;

/// The plan for a reply that holds whole slices, unless nothing can be overridden.
fn plan_for(exchange: &Exchange, scope: &Scope, reply: &Reply) -> Option<(Plan, Encoding)> {
    let steering = exchange.proxy.router.steering.borrow().clone();
    let representation = exchange
        .expected(reply)
        .filter(|expected| expected.form == Form::Whole && !steering.is_inert())?;
    let view = Cached::of(exchange, scope, representation.encoding);
    Some((
        Plan::for_view(steering, view.as_ref()),
        representation.encoding,
    ))
}

pub(super) async fn get(
    exchange: &Exchange,
    target: &Target,
    reply: Reply,
) -> Result<Reply, Refusal> {
    let namespace = Target {
        name: String::new(),
        ..target.clone()
    };
    let Some((plan, encoding)) = plan_for(exchange, &namespace.scope(), &reply) else {
        return Ok(reply);
    };
    let fetched = Fetched::read(reply).await.ok_or(Refusal::BadUpstream)?;
    let steered = fetched.content.as_ref().and_then(|(_, content)| {
        let (type_meta, object) = Object::open(encoding, content).ok()?;
        let bytes = &plan.steer(object)?.bytes;
        Some(Object { encoding, bytes }.enveloped(&type_meta))
    });
    Ok(match steered {
        Some(bytes) => reply::with_body(fetched.reply.into_parts().0, body::whole(bytes)),
        None => fetched.reply,
    })
}

pub(super) async fn list(
    exchange: &Exchange,
    scope: &Scope,
    reply: Reply,
) -> Result<Reply, Refusal> {
    let Some(((plan, encoding), mut inflater)) =
        plan_for(exchange, scope, &reply).zip(exchange::inflater(&reply))
    else {
        return Ok(reply);
    };
    let (head, content) = reply.into_parts();
    let content = Payload::read(content, MAX_LIST_SIZE)
        .await
        .map_err(|_| Refusal::BadUpstream)?;
    let steered = content.bytes().and_then(|bytes| {
        let (mut items, mut count, mut changed) = (Vec::new(), 0, false);
        let read = ListReader::new(encoding).feed(&inflater.feed(bytes.clone()).ok()?, |object| {
            let steered = plan.steer(object);
            let bytes = steered
                .as_ref()
                .map_or(object.bytes, |steered| &steered.bytes);
            items.extend(list::item(Object { encoding, bytes }, count));
            (count, changed) = (count + 1, changed || steered.is_some());
            Ok(())
        });
        // A client resumes from its first page's version, whatever the later pages hold.
        let mut list = read
            .ok()?
            .filter(|list| changed || !list.meta.continue_token.is_empty())?;
        list.meta.resource_version = plan.steering.mark.on(&list.meta.resource_version);
        let (opening, closing) = list.frame(encoding, items.len());
        Some([&opening, &items, closing].concat())
    });
    Ok(match steered {
        Some(bytes) => reply::with_body(head, body::whole(bytes)),
        None => Reply::from_parts(head, content.into_body()),
    })
}
