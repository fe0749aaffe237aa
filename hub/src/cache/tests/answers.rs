//! What is recorded, and what it answers.

use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::object::TypeMeta;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::rig::*;
use crate::cache::*;
use crate::store::{Contents, Digest};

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
        cache
            .views
            .forbid(key.identity, &key.scope, &[Source::List]);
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
            .expire_tokens(Timestamp::from_second(second).unwrap(), &[].into());
        assert_eq!(
            cache.credentials.holder(Bearer::new(&token)).is_some(),
            trusted
        );
    }
}

#[test]
fn records_of_site_access_and_the_kubelets_events_do_not_crowd_each_other_out() {
    let outbox = cache().outbox;
    let audit = |record, body: &str| outbox.queue_audit(record, "/", body.as_bytes());
    let rounds = (0..1100).map(|_| {
        (
            audit(AuditRecord::Session, ""),
            outbox.queue_event(false, "/", "", b""),
        )
    });
    let (audits, events): (Vec<_>, Vec<_>) = rounds.unzip();
    assert_eq!(audits, events);
    assert_eq!(outbox.events().len(), 2000);
    assert!(audit(AuditRecord::Overflow, "1") && audit(AuditRecord::Overflow, "2"));
    let bodies = Vec::from_iter(outbox.events().into_iter().skip(2000).map(|(_, body)| body));
    assert_eq!(bodies, [b"2"]);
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

#[test]
fn all_events_of_one_version_count_whichever_watch_brings_them() {
    let (cache, key) = (cache(), view(Identity::Node, ""));
    list(&cache, &key, 9, &[("a", 1), ("b", 2), ("c", 3), ("d", 4)]);
    let stamp = || cache.views.census_stamp("v1", "secrets");
    let put = |versions: (u64, u64), name| {
        event(
            &cache,
            &key,
            versions,
            name,
            Some(stored(&cache, name, versions.1)),
        )
    };
    event(&cache, &key, (9, 10), "a", None);
    event(&cache, &key, (10, 10), "b", None);
    let before = stamp();
    put((10, 10), "c");
    assert_ne!(stamp(), before);
    assert_eq!(held(&cache, &key), Some((10, vec![10, 4])));

    // A second watch began at 10, and runs ahead of the first.
    put((10, 11), "a");
    event(&cache, &key, (11, 12), "c", None);
    event(&cache, &key, (10, 10), "d", None);
    assert_eq!(held(&cache, &key), Some((12, vec![11])));

    // A third is behind, and undoes nothing.
    event(&cache, &key, (9, 10), "a", None);
    put((10, 10), "c");
    assert_eq!(held(&cache, &key), Some((12, vec![11])));
}

#[test]
fn between_equal_versions_a_get_takes_the_preferred_encoding() {
    let cache = cache();
    let both = [Encoding::Json, Encoding::Protobuf].map(|encoding| Representation {
        encoding,
        ..Representation::JSON
    });
    for representation in both {
        let found = Some((representation, TypeMeta::default(), stored(&cache, "a", 5)));
        (cache.views).record_get(Identity::Node, &target("a"), found, NOW);
    }
    for accepted in [both, [both[1], both[0]]] {
        let found = cache.views.get(Identity::Node, &target("a"), &accepted);
        assert!(
            matches!(found, Lookup::Found { encoding, .. } if encoding == accepted[0].encoding)
        );
    }
}
