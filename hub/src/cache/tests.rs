use holdfast_wire::Version;
use holdfast_wire::accept::Representation;
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::{ApiRequest, Target};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::*;

pub(super) const LIMITS: Limits = Limits {
    bytes: 1 << 20,
    views: 8,
};
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

pub(super) fn sealer() -> Sealer {
    Sealer::new(b"a secret for tests").unwrap()
}

pub(super) fn view(identity: Identity, query: &str) -> ViewKey {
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

fn stored(name: &str, version: Version) -> Stored {
    let object = json!({"metadata": {"name": name, "resourceVersion": version.to_string()}, "data": "hunter2"});
    Stored::new(&sealer(), version, object.to_string().as_bytes()).unwrap()
}

pub(super) fn list(
    state: &mut State,
    key: &ViewKey,
    version: Version,
    members: &[(&str, Version)],
) {
    let mut draft = Draft::default();
    for (name, version) in members {
        draft.add(format!("n/{name}"), stored(name, *version));
    }
    state.record_list(key, TypeMeta::default(), version, draft, NOW);
}

/// The view's version and its objects' versions, each object having been opened.
pub(super) fn held(state: &State, key: &ViewKey) -> Option<(Version, Vec<Version>)> {
    let listing = state.list(key.identity, &key.scope, &[Representation::JSON], None)?;
    let (objects, _) = listing.page(&sealer(), None)?;
    let checked = objects
        .iter()
        .map(|object| object.open(&sealer()).map(|_| object.version));
    Some((listing.version, checked.collect::<Option<_>>()?))
}

fn got(state: &State, name: &str) -> Option<Option<Version>> {
    match state.get(Identity::Node, &target(name), &[Representation::JSON]) {
        Lookup::Found { object, .. } => Some(Some(object.version)),
        Lookup::Absent { .. } => Some(None),
        Lookup::Unknown => None,
    }
}

fn get(state: &mut State, name: &str, version: Version) {
    state.record_get(
        Identity::Node,
        &target(name),
        Some((
            Representation::JSON,
            TypeMeta::default(),
            stored(name, version),
        )),
        NOW,
    );
}

fn pod(state: &mut State) -> Identity {
    state.trust("opaque", &User::default(), NOW)
}

#[test]
fn an_event_counts_only_if_nothing_can_lie_before_it() {
    let (mut state, key) = (State::new(sealer(), LIMITS), view(Identity::Node, ""));
    list(&mut state, &key, 10, &[("a", 5)]);
    let mut event = |after, version| {
        state.record_event(
            &key,
            after,
            version,
            Some(("n/a".into(), Some(stored("a", version)))),
            NOW,
        );
        held(&state, &key).unwrap()
    };
    assert_eq!(event(11, 12), (10, vec![5]), "after a gap");
    assert_eq!(event(3, 4), (10, vec![5]), "from the past");
    assert_eq!(event(4, 11), (11, vec![11]));
}

#[test]
fn an_older_list_replaces_only_a_view_that_no_watch_feeds() {
    let (mut state, key) = (State::new(sealer(), LIMITS), view(Identity::Node, ""));
    list(&mut state, &key, 10, &[("a", 9)]);
    assert!(state.feed(&key, 11).is_none());
    let feed = state.feed(&key, 10);
    list(&mut state, &key, 5, &[("a", 4)]);
    assert_eq!(held(&state, &key), Some((10, vec![9])));
    drop(feed);
    list(&mut state, &key, 5, &[("a", 4)]);
    assert_eq!(held(&state, &key), Some((5, vec![4])));
}

#[test]
fn a_get_is_answered_by_the_latest_knowledge() {
    let mut state = State::new(sealer(), LIMITS);
    let (all, some) = (
        view(Identity::Node, ""),
        view(Identity::Node, "labelSelector=a"),
    );
    get(&mut state, "left", 3);
    list(&mut state, &some, 5, &[("left", 4)]);
    assert_eq!(got(&state, "left"), Some(Some(4)));
    list(&mut state, &some, 6, &[]);
    assert_eq!(got(&state, "left"), None);

    get(&mut state, "deleted", 7);
    get(&mut state, "new", 12);
    list(&mut state, &all, 10, &[("doomed", 8)]);
    assert_eq!(
        [got(&state, "deleted"), got(&state, "new")],
        [Some(None), Some(Some(12))]
    );
    state.record_get(
        Identity::Node,
        &target("doomed"),
        None,
        NOW + SignedDuration::from_secs(1),
    );
    assert_eq!(got(&state, "doomed"), Some(None));
}

#[test]
fn an_object_is_held_once_and_goes_with_its_last_view() {
    let mut state = State::new(sealer(), LIMITS);
    let keys = [view(Identity::Node, ""), view(pod(&mut state), "")];
    for key in &keys {
        list(&mut state, key, 10, &[("a", 5)]);
    }
    for key in &keys {
        assert_eq!(state.objects.len(), 1);
        state.forbid(key.identity, &key.scope);
    }
    assert_eq!((state.objects.len(), state.objects.bytes()), (0, 0));
}

#[test]
fn a_pods_unused_view_is_collected_and_the_kubelets_is_fetched_again() {
    let mut state = State::new(sealer(), LIMITS);
    let pod = pod(&mut state);
    let [kubelets, unused, watched, tokenless] = [
        view(Identity::Node, ""),
        view(pod, "labelSelector=a"),
        view(pod, "labelSelector=b"),
        view(Identity::Account(Digest::of(b"gone")), ""),
    ];
    for key in [&kubelets, &unused, &watched, &tokenless] {
        list(&mut state, key, 1, &[]);
    }
    let _feed = state.feed(&watched, 1);
    for hour in 1..=7 * 24 {
        assert!(held(&state, &unused).is_some());
        let due = state.collect(NOW);
        assert_eq!(due.contains(&kubelets), hour % 24 == 0);
        for key in &due {
            list(&mut state, key, 1, &[]);
        }
    }
    assert_eq!(
        [&kubelets, &unused, &watched, &tokenless].map(|key| held(&state, key).is_some()),
        [true, false, true, false]
    );
}

#[test]
fn an_object_that_the_kubelet_stops_watching_is_fetched_again_once() {
    let mut state = State::new(sealer(), LIMITS);
    let [single, whole] =
        ["fieldSelector=metadata.name%3Da", ""].map(|query| view(Identity::Node, query));
    let feeds = [&single, &whole].map(|key| {
        list(&mut state, key, 1, &[("a", 1)]);
        state.feed(key, 1)
    });
    assert_eq!(state.take_released(), []);
    drop(feeds);
    assert_eq!(state.take_released(), std::slice::from_ref(&single));
    list(&mut state, &single, 2, &[("a", 1)]);
    assert_eq!(state.take_released(), []);
}

#[test]
fn a_get_of_the_same_version_only_confirms_the_last() {
    let mut state = State::new(sealer(), LIMITS);
    let confirms = |state: &mut State, version| {
        state.confirm_get(
            Identity::Node,
            &target("a"),
            (Representation::JSON, version),
            NOW,
        )
    };
    assert!(!confirms(&mut state, 5));
    get(&mut state, "a", 5);
    assert!(confirms(&mut state, 5) && !confirms(&mut state, 6));
    state.record_get(Identity::Node, &target("a"), None, NOW);
    assert!(!confirms(&mut state, 5) && !confirms(&mut state, 0));
}

#[test]
fn pods_cannot_push_out_the_kubelets_views() {
    let mut state = State::new(sealer(), LIMITS);
    let (kubelets, pod) = (view(Identity::Node, ""), pod(&mut state));
    list(&mut state, &kubelets, 1, &[]);
    for number in 0..20 {
        list(
            &mut state,
            &view(pod, &format!("labelSelector=l{number}")),
            1,
            &[],
        );
    }
    assert_eq!(state.views.len(), LIMITS.views);
    assert!(held(&state, &kubelets).is_some());
}

#[test]
fn a_token_for_another_audience_is_repeated_but_opens_nothing() {
    let mut state = State::new(sealer(), LIMITS);
    for (token, audiences, trusted) in [
        ("api", vec![], true),
        ("vault", vec!["vault".into()], false),
    ] {
        let spec = TokenSpec {
            audiences,
            ..TokenSpec::default()
        };
        state.record_grant(&spec, token.into(), NOW, NOW);
        assert_eq!(state.grant(&spec).unwrap().token, token);
        assert_eq!(state.holder(Bearer::new(token)).is_some(), trusted);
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
    let mut state = State::new(sealer(), LIMITS);
    let mut identity = |signature: &str, username: &str, uid: &str| {
        let (username, uid) = (username.into(), uid.into());
        let token = with_claims(claims.clone(), signature);
        state.trust(&token, &User { username, uid }, NOW)
    };
    let account = identity("AAAA", "app", "1");
    assert_eq!(identity("BBBB", "app", "1"), account);
    for (username, uid) in [("other", "1"), ("app", "2"), ("", "")] {
        assert_ne!(identity("CCCC", username, uid), account);
    }
    assert_eq!(state.name_of(account), "app");
}

#[test]
fn a_token_that_expires_online_is_forgotten() {
    let token = with_claims(json!({"exp": 100}), "e30");
    let mut state = State::new(sealer(), LIMITS);
    state.trust(&token, &User::default(), NOW);
    for (second, trusted) in [(99, true), (101, false)] {
        state.expire_tokens(Timestamp::from_second(second).unwrap());
        assert_eq!(state.holder(Bearer::new(&token)).is_some(), trusted);
    }
}

#[test]
fn a_full_event_queue_refuses_and_loses_nothing_that_it_took() {
    let mut state = State::new(sealer(), LIMITS);
    let taken = (0..1100)
        .filter(|number| state.queue_event(false, "/", "", format!("{number}").as_bytes()))
        .count();
    assert_eq!(taken, 1000);
    for number in 0..taken {
        let (ticket, _, body) = state.next_event().unwrap();
        assert_eq!(body, format!("{number}").as_bytes());
        state.event_sent(ticket);
    }
}

#[test]
fn nothing_is_written_for_a_bookmark_or_an_unchanged_list() {
    let (mut state, key) = (State::new(sealer(), LIMITS), view(Identity::Node, ""));
    list(&mut state, &key, 10, &[("a", 5)]);
    assert!(!state.take_changes().is_empty());
    state.record_event(&key, 10, 11, None, NOW);
    list(&mut state, &key, 12, &[("a", 5)]);
    assert!(state.take_changes().is_empty());
}
