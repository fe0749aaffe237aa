use holdfast_wire::Version;
use holdfast_wire::accept::Representation;
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::{ApiRequest, Target};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::*;
use crate::store::{Contents, Digest, KeyLocation, Store};

const LIMITS: Limits = Limits {
    bytes: 1 << 20,
    views: 8,
};
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn cache() -> Cache {
    cache_within(LIMITS)
}

fn cache_within(limits: Limits) -> Cache {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(KeyLocation::new(None, folder.path())).unwrap();
    Cache::new(store.into(), limits)
}

fn view(identity: Identity, query: &str) -> ViewKey {
    let ApiRequest::List(scope, _) =
        ApiRequest::parse("GET", "/api/v1/namespaces/n/secrets", query)
    else {
        panic!("{query}")
    };
    ViewKey {
        identity,
        scope,
        source: Source::List,
        representation: Representation::JSON,
    }
}

fn target(name: &str) -> Target {
    Target {
        resource: view(Identity::Node, "").scope.resource,
        namespace: "n".into(),
        name: name.into(),
        subresource: String::new(),
    }
}

fn stored(cache: &Cache, name: &str, version: Version) -> Stored {
    let object = json!({"metadata": {"name": name, "resourceVersion": version.to_string()}, "data": "hunter2"});
    cache
        .objects
        .intern(version, object.to_string().as_bytes())
        .unwrap()
}

fn list(cache: &Cache, key: &ViewKey, version: Version, members: &[(&str, Version)]) {
    let mut draft = Draft::default();
    for (name, version) in members {
        draft.add(format!("n/{name}"), stored(cache, name, *version));
    }
    cache
        .views
        .record_list(key, TypeMeta::default(), version, draft, NOW);
}

/// The view's version and its objects' versions, each object having been opened.
fn held(cache: &Cache, key: &ViewKey) -> Option<(Version, Vec<Version>)> {
    let listing = cache
        .views
        .list(key.identity, &key.scope, &[Representation::JSON], None)?;
    let checked = listing
        .members()
        .iter()
        .map(|(_, object)| object.open().map(|_| object.version));
    Some((listing.version, checked.collect::<Option<_>>()?))
}

fn got(cache: &Cache, name: &str) -> Option<Option<Version>> {
    match cache
        .views
        .get(Identity::Node, &target(name), &[Representation::JSON])
    {
        Lookup::Found { object, .. } => Some(Some(object.version)),
        Lookup::Absent { .. } => Some(None),
        Lookup::Unknown => None,
    }
}

fn get(cache: &Cache, name: &str, version: Version) {
    cache.views.record_get(
        Identity::Node,
        &target(name),
        Some((
            Representation::JSON,
            TypeMeta::default(),
            stored(cache, name, version),
        )),
        NOW,
    );
}

fn pod(cache: &Cache) -> Identity {
    cache.credentials.trust("opaque", &User::default(), NOW)
}

#[test]
fn an_event_counts_only_if_nothing_can_lie_before_it() {
    let (cache, key) = (cache(), view(Identity::Node, ""));
    list(&cache, &key, 10, &[("a", 5)]);
    let event = |after, version| {
        cache.views.record_event(
            &key,
            after,
            version,
            Some(("n/a".into(), Some(stored(&cache, "a", version)))),
            NOW,
        );
        held(&cache, &key).unwrap()
    };
    assert_eq!(event(11, 12), (10, vec![5]), "after a gap");
    assert_eq!(event(3, 4), (10, vec![5]), "from the past");
    assert_eq!(event(4, 11), (11, vec![11]));
}

#[test]
fn an_older_list_replaces_only_a_view_that_no_watch_feeds() {
    let (cache, key) = (cache(), view(Identity::Node, ""));
    list(&cache, &key, 10, &[("a", 9)]);
    assert!(cache.views.attach(&key, 11).is_none());
    let feed = cache.views.attach(&key, 10);
    list(&cache, &key, 5, &[("a", 4)]);
    assert_eq!(held(&cache, &key), Some((10, vec![9])));
    drop(feed);
    list(&cache, &key, 5, &[("a", 4)]);
    assert_eq!(held(&cache, &key), Some((5, vec![4])));
}

#[test]
fn a_get_is_answered_by_the_latest_knowledge() {
    let cache = cache();
    let (all, some) = (
        view(Identity::Node, ""),
        view(Identity::Node, "labelSelector=a"),
    );
    get(&cache, "left", 3);
    list(&cache, &some, 5, &[("left", 4)]);
    assert_eq!(got(&cache, "left"), Some(Some(4)));
    list(&cache, &some, 6, &[]);
    assert_eq!(got(&cache, "left"), None);

    get(&cache, "deleted", 7);
    get(&cache, "new", 12);
    list(&cache, &all, 10, &[("doomed", 8)]);
    assert_eq!(
        [got(&cache, "deleted"), got(&cache, "new")],
        [Some(None), Some(Some(12))]
    );
    cache.views.record_get(
        Identity::Node,
        &target("doomed"),
        None,
        NOW + SignedDuration::from_secs(1),
    );
    assert_eq!(got(&cache, "doomed"), Some(None));
}

#[test]
fn an_object_is_held_once_and_goes_with_its_last_view() {
    let cache = cache();
    let keys = [view(Identity::Node, ""), view(pod(&cache), "")];
    for key in &keys {
        list(&cache, key, 10, &[("a", 5)]);
    }
    for key in &keys {
        assert_eq!(cache.objects.len(), 1);
        cache.views.forbid(key.identity, &key.scope);
    }
    assert_eq!((cache.objects.len(), cache.objects.bytes()), (0, 0));
}

#[test]
fn a_pods_unused_view_is_collected_and_the_kubelets_is_fetched_again() {
    let cache = cache();
    let pod = pod(&cache);
    let [kubelets, unused, watched, tokenless] = [
        view(Identity::Node, ""),
        view(pod, "labelSelector=a"),
        view(pod, "labelSelector=b"),
        view(Identity::Account(Digest::of(b"gone")), ""),
    ];
    for key in [&kubelets, &unused, &watched, &tokenless] {
        list(&cache, key, 1, &[]);
    }
    let _feed = cache.views.attach(&watched, 1);
    for hour in 1..=7 * 24 {
        assert!(held(&cache, &unused).is_some());
        let due = cache.views.collect(NOW);
        assert_eq!(due.contains(&kubelets), hour % 24 == 0);
        for key in &due {
            list(&cache, key, 1, &[]);
        }
    }
    assert_eq!(
        [&kubelets, &unused, &watched, &tokenless].map(|key| held(&cache, key).is_some()),
        [true, false, true, false]
    );
}

#[test]
fn an_object_that_the_kubelet_stops_watching_is_fetched_again_once() {
    let cache = cache();
    let [single, whole] =
        ["fieldSelector=metadata.name%3Da", ""].map(|query| view(Identity::Node, query));
    let feeds = [&single, &whole].map(|key| {
        list(&cache, key, 1, &[("a", 1)]);
        cache.views.attach(key, 1)
    });
    assert_eq!(cache.views.take_released(), []);
    drop(feeds);
    assert_eq!(cache.views.take_released(), std::slice::from_ref(&single));
    list(&cache, &single, 2, &[("a", 1)]);
    assert_eq!(cache.views.take_released(), []);
}

#[test]
fn a_get_of_the_same_version_only_confirms_the_last() {
    let cache = cache();
    let confirms = |cache: &Cache, version| {
        cache.views.confirm_get(
            Identity::Node,
            &target("a"),
            (Representation::JSON, version),
            NOW,
        )
    };
    assert!(!confirms(&cache, 5));
    get(&cache, "a", 5);
    assert!(confirms(&cache, 5) && !confirms(&cache, 6));
    cache
        .views
        .record_get(Identity::Node, &target("a"), None, NOW);
    assert!(!confirms(&cache, 5) && !confirms(&cache, 0));
}

#[test]
fn pods_cannot_push_out_the_kubelets_views() {
    let cache = cache();
    let (kubelets, pod) = (view(Identity::Node, ""), pod(&cache));
    list(&cache, &kubelets, 1, &[]);
    for number in 0..20 {
        list(
            &cache,
            &view(pod, &format!("labelSelector=l{number}")),
            1,
            &[],
        );
    }
    assert_eq!(cache.views.len(), LIMITS.views);
    assert!(held(&cache, &kubelets).is_some());
}

#[test]
fn a_token_for_another_audience_is_repeated_but_opens_nothing() {
    let cache = cache();
    for (token, audiences, trusted) in [
        ("api", vec![], true),
        ("vault", vec!["vault".into()], false),
    ] {
        let spec = TokenSpec {
            audiences,
            ..TokenSpec::default()
        };
        cache
            .credentials
            .record_grant(&spec, token.into(), NOW, NOW);
        assert_eq!(cache.credentials.grant(&spec).unwrap().token, token);
        assert_eq!(
            cache.credentials.holder(Bearer::new(token)).is_some(),
            trusted
        );
    }
}

fn with_claims(claims: serde_json::Value, signature: &str) -> String {
    use base64::prelude::*;
    let claims = BASE64_URL_SAFE_NO_PAD.encode(claims.to_string());
    format!("e30.{claims}.{signature}")
}

#[test]
fn tokens_share_an_identity_only_if_the_api_server_bears_out_their_claims() {
    let claims = json!({"sub": "app", "kubernetes.io": {"serviceaccount": {"uid": "1"}}});
    let cache = cache();
    let identity = |signature: &str, username: &str, uid: &str| {
        let (username, uid) = (username.into(), uid.into());
        let token = with_claims(claims.clone(), signature);
        cache
            .credentials
            .trust(&token, &User { username, uid }, NOW)
    };
    let account = identity("AAAA", "app", "1");
    assert_eq!(identity("BBBB", "app", "1"), account);
    for (username, uid) in [("other", "1"), ("app", "2"), ("", "")] {
        assert_ne!(identity("CCCC", username, uid), account);
    }
    assert_eq!(cache.credentials.name_of(account), "app");
}

#[test]
fn a_token_that_expires_online_is_forgotten() {
    let token = with_claims(json!({"exp": 100}), "e30");
    let cache = cache();
    cache.credentials.trust(&token, &User::default(), NOW);
    for (second, trusted) in [(99, true), (101, false)] {
        cache
            .credentials
            .expire_tokens(Timestamp::from_second(second).unwrap());
        assert_eq!(
            cache.credentials.holder(Bearer::new(&token)).is_some(),
            trusted
        );
    }
}

#[test]
fn a_full_event_queue_refuses_and_loses_nothing_that_it_took() {
    let cache = cache();
    let taken = (0..1100)
        .filter(|number| {
            cache
                .outbox
                .queue_event(false, "/", "", format!("{number}").as_bytes())
        })
        .count();
    assert_eq!(taken, 1000);
    for number in 0..taken {
        let (ticket, _, body) = cache.outbox.next_event().unwrap();
        assert_eq!(body, format!("{number}").as_bytes());
        cache.outbox.event_sent(ticket);
    }
}

#[test]
fn nothing_is_written_for_a_bookmark_or_an_unchanged_list() {
    let (cache, key) = (cache(), view(Identity::Node, ""));
    list(&cache, &key, 10, &[("a", 5)]);
    assert!(!cache.take_changes().is_empty());
    cache.views.record_event(&key, 10, 11, None, NOW);
    list(&cache, &key, 12, &[("a", 5)]);
    assert!(cache.take_changes().is_empty());
}
