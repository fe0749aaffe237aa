//! A request's path and query, parsed once.

use std::collections::BTreeSet;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::selector::{self, FieldRule, LabelRule, NAME_FIELD};
use crate::version::Version;

/// A longer path and query is passed on unrecorded.
const MAX_TARGET_LENGTH: usize = 8 << 10;
const IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// What a request asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApiRequest {
    /// `/version`, or the groups and resources that the server has.
    Discovery,
    /// One object.
    Get(Target),
    /// The objects in a scope.
    List(Scope, ListOptions),
    /// The changes in a scope.
    Watch(Scope, ListOptions),
    /// A change that is meant to last.
    Write(Target),
    /// Anything else, including all that the hub is not sure it reads as the API server does.
    Other,
}

/// A kind of object at one version of its API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Resource {
    /// `v1`, or a group and version such as `apps/v1`.
    pub api_version: String,
    /// The plural, such as `pods`.
    pub plural: String,
}

/// What a path names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// The resource.
    pub resource: Resource,
    /// Empty for all namespaces, or none.
    pub namespace: String,
    /// Empty for a collection.
    pub name: String,
    /// Empty for the object itself.
    pub subresource: String,
}

/// A set of objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Scope {
    /// The resource.
    pub resource: Resource,
    /// Empty for all namespaces, or none.
    pub namespace: String,
    /// What their labels must meet.
    pub labels: BTreeSet<LabelRule>,
    /// What their fields must meet.
    pub fields: BTreeSet<FieldRule>,
}

/// The rest of a list's or a watch's query.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListOptions {
    /// `resourceVersion`, unless it is absent or 0.
    pub version: Option<Version>,
    /// Whether only that very version will do.
    pub exact: bool,
    /// `limit`, unless it is absent or 0.
    pub limit: Option<usize>,
    /// `continue`
    pub continue_token: Option<String>,
    /// `timeoutSeconds`, unless it is absent or 0.
    pub timeout: Option<Duration>,
    /// `allowWatchBookmarks`
    pub bookmarks: bool,
    /// `sendInitialEvents`
    pub initial_events: Option<bool>,
}

impl ApiRequest {
    /// Classifies a request.
    pub fn parse(method: &str, path: &str, query: &str) -> Self {
        let short = path.len() + query.len() <= MAX_TARGET_LENGTH;
        short
            .then(|| Self::try_parse(method, path, query))
            .flatten()
            .unwrap_or(Self::Other)
    }

    /// The resource of a get, a list or a watch.
    pub fn resource_read(&self) -> Option<&Resource> {
        match self {
            Self::Get(target) => Some(&target.resource),
            Self::List(scope, _) | Self::Watch(scope, _) => Some(&scope.resource),
            Self::Discovery | Self::Write(_) | Self::Other => None,
        }
    }

    fn try_parse(method: &str, path: &str, query: &str) -> Option<Self> {
        let segments = segments(path)?;
        let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let (api_version, rest) = match segments.as_slice() {
            ["version" | "api" | "apis"] | ["api" | "apis", _] | ["apis", _, _] => {
                return (method == "GET").then_some(Self::Discovery);
            }
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (watch_path, rest) = rest
            .strip_prefix(&["watch"])
            .map_or((false, rest), |rest| (true, rest));
        let target = Target::parse(api_version, rest)?;
        let query = Query::parse(query)?;
        match method {
            "POST" | "PUT" | "PATCH" | "DELETE" if !watch_path && !query.dry_run => {
                Some(Self::Write(target))
            }
            "GET" if !target.subresource.is_empty() => None,
            "GET" if !watch_path && !target.name.is_empty() => {
                (!query.watch).then_some(Self::Get(target))
            }
            "GET" => {
                let mut scope = target.scope();
                scope.labels = query.labels;
                scope.fields.extend(query.fields);
                let verb = if watch_path || query.watch {
                    Self::Watch
                } else {
                    Self::List
                };
                Some(verb(scope, query.options))
            }
            _ => None,
        }
    }
}

fn segments(path: &str) -> Option<Vec<std::borrow::Cow<'_, str>>> {
    let path = path.strip_prefix('/')?;
    let decode = |raw| {
        let segment = percent_decode_str(raw).decode_utf8().ok()?;
        let plain = !matches!(&*segment, "" | "." | "..") && !segment.contains('/');
        plain.then_some(segment)
    };
    path.strip_suffix('/')
        .unwrap_or(path)
        .split('/')
        .map(decode)
        .collect()
}

impl Resource {
    /// Whether this is `plural` at `api_version`.
    pub fn is(&self, api_version: &str, plural: &str) -> bool {
        self.plural == plural && self.api_version == api_version
    }
}

impl Target {
    fn parse(api_version: String, segments: &[&str]) -> Option<Self> {
        let (namespace, rest) = match segments {
            ["namespaces", _, "status" | "finalize"] => ("", segments),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", segments),
        };
        let (plural, name, subresource) = match *rest {
            [plural] => (plural, "", ""),
            [plural, name] => (plural, name, ""),
            [plural, name, subresource] => (plural, name, subresource),
            _ => return None,
        };
        Some(Self {
            resource: Resource {
                api_version,
                plural: plural.to_owned(),
            },
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            subresource: subresource.to_owned(),
        })
    }

    /// No resource at all.
    pub fn nowhere() -> Self {
        Self {
            resource: Resource {
                api_version: String::new(),
                plural: String::new(),
            },
            namespace: String::new(),
            name: String::new(),
            subresource: String::new(),
        }
    }

    /// The objects that the path alone selects.
    pub fn scope(&self) -> Scope {
        let named = (!self.name.is_empty()).then(|| FieldRule::equals(NAME_FIELD, &self.name));
        Scope {
            resource: self.resource.clone(),
            namespace: self.namespace.clone(),
            labels: BTreeSet::new(),
            fields: named.into_iter().collect(),
        }
    }
}

impl Scope {
    /// The one name that the scope admits, if it is that narrow.
    pub fn name(&self) -> Option<&str> {
        let by_name = self
            .fields
            .iter()
            .find(|rule| rule.equal && rule.field == NAME_FIELD);
        by_name.map(|rule| rule.value.as_str())
    }

    /// The path and query that list the scope.
    pub fn list_target(&self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("labelSelector", &selector::render(&self.labels));
        query.append_pair("fieldSelector", &selector::render(&self.fields));
        format!("{}?{}", self.collection(), query.finish())
    }

    /// The path of the one object that the scope names.
    pub fn object_path(&self) -> Option<String> {
        Some(format!(
            "{}/{}",
            self.collection(),
            utf8_percent_encode(self.name()?, IN_SEGMENT)
        ))
    }

    fn collection(&self) -> String {
        let api_version = &self.resource.api_version;
        let mut segments = vec![if api_version.contains('/') {
            "apis"
        } else {
            "api"
        }];
        segments.extend(api_version.split('/'));
        if !self.namespace.is_empty() {
            segments.extend(["namespaces", &self.namespace]);
        }
        segments.push(&self.resource.plural);
        segments
            .iter()
            .map(|segment| format!("/{}", utf8_percent_encode(segment, IN_SEGMENT)))
            .collect()
    }
}

#[derive(Default)]
struct Query {
    watch: bool,
    dry_run: bool,
    labels: BTreeSet<LabelRule>,
    fields: BTreeSet<FieldRule>,
    options: ListOptions,
}

impl Query {
    fn parse(text: &str) -> Option<Self> {
        // Go drops a pair that has a semicolon or a broken escape, which would widen a selector.
        let is_escape = |rest: &str| {
            rest.get(..2)
                .is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        if text.contains(';') || !text.split('%').skip(1).all(is_escape) {
            return None;
        }
        let mut query = Self::default();
        let mut seen = BTreeSet::new();
        let mut not_older_than = false;
        for (key, value) in form_urlencoded::parse(text.as_bytes()) {
            let flag = || value != "0" && !value.eq_ignore_ascii_case("false");
            let positive = || match &*value {
                "" => Some(None),
                digits => digits
                    .parse::<u64>()
                    .ok()
                    .map(|number| Some(number).filter(|number| *number > 0)),
            };
            let options = &mut query.options;
            match &*key {
                "watch" => query.watch = flag(),
                "dryRun" => query.dry_run = true,
                "labelSelector" => query.labels = LabelRule::parse_all(&value)?,
                "fieldSelector" => query.fields = FieldRule::parse_all(&value)?,
                "resourceVersion" => options.version = positive()?,
                "resourceVersionMatch" => {
                    (options.exact, not_older_than) = (value == "Exact", value == "NotOlderThan")
                }
                "limit" => options.limit = positive()?.and_then(|limit| limit.try_into().ok()),
                "continue" => {
                    options.continue_token =
                        Some(value.to_string()).filter(|token| !token.is_empty())
                }
                "timeoutSeconds" => options.timeout = positive()?.map(Duration::from_secs),
                "allowWatchBookmarks" => options.bookmarks = flag(),
                "sendInitialEvents" => options.initial_events = Some(flag()),
                "timeout" | "pretty" | "includeObject" | "fieldManager" | "fieldValidation"
                | "force" | "gracePeriodSeconds" | "propagationPolicy" => {}
                // It may narrow the answer in a way that this release does not know.
                _ => return None,
            }
            if !seen.insert(key) {
                return None;
            }
        }
        let options = &mut query.options;
        options.exact |= options.version.is_some() && options.limit.is_some() && !not_older_than;
        Some(query)
    }
}
