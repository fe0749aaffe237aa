//! Which reads can be shared, and how wide a feed for each is.

use holdfast_wire::accept::Form;
use holdfast_wire::request::{ApiRequest, ListOptions, Resource, Scope};

use crate::access::Credential;
use crate::request::Request;
use crate::source::deferral;

/// Every node reads nearly all of these, so a feed of them has no selector.
const OF_THE_POOL: [(&str, &str); 3] = [
    ("v1", "services"),
    ("discovery.k8s.io/v1", "endpointslices"),
    ("v1", "namespaces"),
];

pub(super) fn whole(resource: Resource) -> Scope {
    Scope {
        resource,
        namespace: String::new(),
        labels: [].into(),
        fields: [].into(),
    }
}

/// Whether a pool may share the feed for `scope`.
pub(super) fn is_of_the_pool(scope: &Scope) -> bool {
    let is_it = |(api_version, plural): &(&str, &str)| scope.resource.is(api_version, plural);
    OF_THE_POOL.iter().any(is_it) && scope.namespace.is_empty() && scope.name().is_none()
}

pub(super) fn widened(scope: &Scope) -> Scope {
    match is_of_the_pool(scope) {
        true => whole(scope.resource.clone()),
        false => scope.clone(),
    }
}

/// A mirror is not sealed, so it holds no Secret. What the kubelet runs its pods from waits for the
/// link to settle, where a pod's read of the same does not.
pub(super) fn may_share(request: &Request, scope: &Scope) -> bool {
    let is_known = match request.caller.credential {
        Credential::Node => {
            !deferral::covers_for_node(&scope.resource) || deferral::covers_for_all(&scope.resource)
        }
        Credential::Bearer(_) => true,
        _ => false,
    };
    is_known
        && !scope.resource.is("v1", "secrets")
        && request
            .accepted
            .first()
            .is_some_and(|it| it.form == Form::Whole)
}

/// A list or a watch that need not be fresh.
pub(super) fn shareable(request: &Request) -> Option<(&Scope, &ListOptions)> {
    let (ApiRequest::List(scope, options) | ApiRequest::Watch(scope, options)) = &request.asks
    else {
        return None;
    };
    let is_listing =
        matches!(request.asks, ApiRequest::List(..)) || options.initial_events == Some(true);
    let mut query = request.head.uri.query().unwrap_or_default().split('&');
    let takes_any = is_listing && query.any(|it| it == "resourceVersion=0");
    let is_plain = !options.exact && options.continue_token.is_none();
    (is_plain && (takes_any || options.version.is_some()) && may_share(request, scope))
        .then_some((scope, options))
}
