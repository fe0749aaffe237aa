//! A scope that the hub asks for again is the scope that the client asked for.
#![no_main]

use holdfast_wire::accept::Representation;
use holdfast_wire::request::ApiRequest;

fn parse(target: &str) -> ApiRequest {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    ApiRequest::parse("GET", path, query)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    Representation::accepted(text);
    for target in [text.to_owned(), format!("/api/v1/{text}")] {
        if let ApiRequest::List(scope, _) | ApiRequest::Watch(scope, _) = parse(&target)
            && let ApiRequest::List(again, _) = parse(&scope.list_target())
        {
            assert_eq!(again, scope);
        }
    }
});
