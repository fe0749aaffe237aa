//! Answers that are kept whole: discovery, which is the same for all callers, and tables, whose
//! cells only the API server can make and which are repeated only for the very same request.

use holdfast_wire::accept::{Encoding, Form, Representation};
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::Resource;
use http::StatusCode;
use jiff::Timestamp;

use crate::answer::{Answer, Refusal};
use crate::cache::{DocumentKey, Documents, Identity};
use crate::message::Fetched;
use crate::request::Request;

const MAX_DOCUMENT_SIZE: usize = 4 << 20;
const TABLE: Representation = Representation {
    encoding: Encoding::Json,
    form: Form::Table,
};

pub(super) fn record_discovery(documents: &Documents, request: &Request, fetched: &Fetched) {
    match (fetched.reply.status(), &fetched.content) {
        (StatusCode::OK, Some((representation, body))) if body.len() <= MAX_DOCUMENT_SIZE => {
            let key = shared_key(path(request), *representation);
            documents.record_document(key, body, Timestamp::now());
        }
        (StatusCode::NOT_FOUND, _) => {
            documents.forget_document(&shared_key(path(request), Representation::JSON));
        }
        _ => {}
    }
}

pub(super) fn discovery(documents: &Documents, request: &Request) -> Result<Answer, Refusal> {
    let path = path(request);
    if path != "/version" {
        request.caller.reader()?;
    }
    let found = request.accepted.iter().find_map(|&representation| {
        let (body, confirmed) = documents.document(&shared_key(path, representation))?;
        let media_type = representation.encoding.media_type();
        let parameters = match representation.form {
            // client-go compares the parameters, and the server writes them in this order.
            Form::Discovery => ";g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
            _ => "",
        };
        let content_type = format!("{media_type}{parameters}");
        Some(Answer::document(confirmed, &content_type, body))
    });
    found.ok_or(Refusal::NotCached)
}

pub(super) fn record_table(
    documents: &Documents,
    request: &Request,
    owner: (Identity, &Resource),
    fetched: &Fetched,
) {
    let is_table = |of: TypeMeta| of.kind == "Table" && of.api_version == "meta.k8s.io/v1";
    if let Some((_, body)) = fetched.success()
        && body.len() <= MAX_DOCUMENT_SIZE
        && serde_json::from_slice(body).is_ok_and(is_table)
    {
        documents.record_document(table_key(request, owner), body, Timestamp::now());
    }
}

/// The kept table, if the client wants one, and no view has been confirmed since.
pub(super) fn table(
    documents: &Documents,
    request: &Request,
    owner: (Identity, &Resource),
    view_confirmed: Option<Timestamp>,
) -> Option<Answer> {
    request.accepted.first().filter(|first| **first == TABLE)?;
    let (body, confirmed) = documents.document(&table_key(request, owner))?;
    let is_freshest = view_confirmed.is_none_or(|view| view <= confirmed);
    is_freshest.then(|| Answer::document(confirmed, Encoding::Json.media_type(), body))
}

pub(super) fn shared_key(target: &str, representation: Representation) -> DocumentKey<'_> {
    DocumentKey {
        owner: None,
        target,
        representation,
    }
}

fn table_key<'a>(request: &'a Request, (identity, of): (Identity, &Resource)) -> DocumentKey<'a> {
    DocumentKey {
        owner: Some((identity, of.clone())),
        target: request.target(),
        representation: TABLE,
    }
}

fn path(request: &Request) -> &str {
    request.head.uri.path().trim_end_matches('/')
}
