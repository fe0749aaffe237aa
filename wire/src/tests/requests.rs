use std::collections::BTreeMap;

use proptest::prelude::*;

use super::seed::seeded;
use crate::accept::{Encoding, Form, Representation};
use crate::request::ApiRequest;
use crate::selector::{self, FieldRule, LabelRule};

fn parse(line: &str) -> ApiRequest {
    let (method, target) = line.split_once(' ').unwrap();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    ApiRequest::parse(method, path, query)
}

fn summary(request: ApiRequest) -> String {
    let (verb, scope) = match request {
        ApiRequest::Discovery => return "discovery".into(),
        ApiRequest::Other => return "other".into(),
        ApiRequest::Get(target) => ("get".into(), target.scope()),
        ApiRequest::Write(target) => (format!("write{}", target.subresource), target.scope()),
        ApiRequest::List(scope, _) => ("list".into(), scope),
        ApiRequest::Watch(scope, _) => ("watch".into(), scope),
    };
    let name = scope.name().unwrap_or_default();
    format!(
        "{verb} {} {} {}/{name}",
        scope.resource.api_version, scope.resource.plural, scope.namespace
    )
}

#[test]
fn requests_are_read_as_the_api_server_reads_them() {
    let cases = [
        ("GET /version/", "discovery"),
        ("GET /apis/apps/v1?timeout=32s", "discovery"),
        ("GET /api/v1/pods?watch=false", "list v1 pods /"),
        ("GET /api/v1/pods?watch", "watch v1 pods /"),
        ("GET /api/v1/namespaces/a", "get v1 namespaces /a"),
        (
            "PUT /api/v1/namespaces/a/status",
            "writestatus v1 namespaces /a",
        ),
        ("GET /api/v1/watch/namespaces/a/pods/b", "watch v1 pods a/b"),
        (
            "GET /apis/apps/v1/namespaces/a/deployments/b%3Ac",
            "get apps/v1 deployments a/b:c",
        ),
        (
            "GET /api/v1/nodes?fieldSelector=metadata.name%3D%3Dn",
            "list v1 nodes /n",
        ),
        ("GET /api/v1/namespaces/a/pods/b/log", "other"),
        ("GET /api/v1/namespaces/a/pods/b%2Flog", "other"),
        ("GET /api/v1/namespaces/a/../b/pods", "other"),
        ("GET /api/v1/pods?labelSelector=a&labelSelector=b", "other"),
        ("GET /api/v1/pods?labelSelector=a;b", "other"),
        ("GET /api/v1/pods?fieldSelector=a=%zz", "other"),
        ("GET /api/v1/pods?shardSelector=x", "other"),
        ("GET /api/v1/pods?resourceVersion=opaque", "other"),
        ("POST /api/v1/namespaces/a/events?dryRun=All", "other"),
        ("GET /openapi/v3", "other"),
    ];
    for (line, expected) in cases {
        assert_eq!(summary(parse(line)), expected, "{line}");
    }
}

#[test]
fn a_version_with_a_limit_means_that_very_version() {
    for (query, exact) in [
        ("resourceVersion=5&limit=9", true),
        ("resourceVersion=0&limit=9", false),
        ("resourceVersion=5", false),
        (
            "resourceVersion=5&limit=9&resourceVersionMatch=NotOlderThan",
            false,
        ),
    ] {
        assert!(
            matches!(parse(&format!("GET /api/v1/pods?{query}")), ApiRequest::List(_, options) if options.exact == exact),
            "{query}"
        );
    }
}

#[test]
fn malformed_selectors_are_refused() {
    for selector in [
        "!", "a,", ",a", "a b", "a in b", "a in (b", "a=b=c", "a>b", "!a=b", "-a", "A/b", "a/b/c",
        "a=é",
    ] {
        assert_eq!(LabelRule::parse_all(selector), None, "{selector}");
    }
    for selector in ["a", "=b", "a=b=c", "a=\\b", "a=b\\", "a =b"] {
        assert_eq!(FieldRule::parse_all(selector), None, "{selector}");
    }
}

#[test]
fn accept_is_ordered_by_weight_and_skips_the_unknown() {
    let accepted = Representation::accepted(
        "application/cbor, */*;q=0.1, application/json;as=Table;v=v1beta1, application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
    );
    assert_eq!(
        accepted,
        [
            Representation {
                encoding: Encoding::Protobuf,
                form: Form::Metadata
            },
            Representation::JSON
        ]
    );
}

const LABELS: &str =
    "( ?(![abc]|[abc](|(=|==|!=)[xy]?|[<>][0-9]| (in|notin) ?\\([xy]?(, ?[xy])?\\))) ?,){0,3}[abc]";
const FIELDS: &str = "([ab]\\.[ab](=|==|!=)([a-c &%+é]|\\\\[\\\\,=]){0,4},){0,3}";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_scope_survives_being_asked_for_again(labels in LABELS, fields in FIELDS, namespace in "(namespaces/[a-z:]{1,4}/)?") {
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("labelSelector", &labels).append_pair("fieldSelector", &fields).finish();
        let first = ApiRequest::parse("GET", &format!("/apis/a.b/v1/{namespace}things"), &query);
        let ApiRequest::List(scope, _) = &first else { panic!("{first:?}") };
        prop_assert_eq!(&parse(&format!("GET {}", scope.list_target())), &first);
    }

    #[test]
    fn a_rule_and_its_negation_split_all_objects(labels in prop::collection::btree_map("[ab]", "[xy]?", 0..3), values in "[xy]?(,[xy])?") {
        let matches = |selector: &str, labels: &BTreeMap<String, String>| LabelRule::parse_all(selector).unwrap().iter().all(|rule| rule.matches(labels));
        let expected = labels.get("a").is_some_and(|value| values.split(',').any(|listed| listed == value));
        prop_assert_eq!(matches(&format!("a in ({values})"), &labels), expected);
        prop_assert_eq!(matches(&format!("a notin ({values})"), &labels), !expected);
        prop_assert_ne!(matches("a", &labels), matches("!a", &labels));
    }

    #[test]
    fn any_text_is_refused_or_reads_the_same_when_written_back(text in "([ab=!,()<> \\\\/é0]|in|notin){0,10}") {
        if let Some(rules) = LabelRule::parse_all(&text) {
            prop_assert_eq!(LabelRule::parse_all(&selector::render(&rules)), Some(rules));
        }
        if let Some(rules) = FieldRule::parse_all(&text) {
            prop_assert_eq!(FieldRule::parse_all(&selector::render(&rules)), Some(rules));
        }
    }

    #[test]
    fn no_path_yields_a_name_that_could_be_confused(path in "(/(api|apis|v1|namespaces|watch|a|\\.\\.|%2f|%|é|)){0,7}") {
        if let ApiRequest::Get(target) = ApiRequest::parse("GET", &path, "") {
            prop_assert!(!target.name.is_empty() && !target.name.contains('/') && !target.namespace.contains('/'));
        }
    }
}
