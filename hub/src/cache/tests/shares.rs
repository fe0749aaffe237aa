//! Whoever takes too much pays for it, and nobody else.

use holdfast_wire::accept::Representation;
use holdfast_wire::object::TypeMeta;

use super::rig::*;
use crate::cache::*;

const KIB: usize = 1 << 10;

fn fill(cache: &Cache, key: &ViewKey, objects: &[Stored]) -> Option<Attachment> {
    let mut draft = Draft::default();
    for (number, object) in objects.iter().enumerate() {
        draft.add(format!("n/{number}"), object.clone());
    }
    (cache.views).record_list(key, TypeMeta::default(), 1, draft, NOW);
    cache.views.attach(key, 1)
}

/// Adds objects to a watched view until it is dropped.
fn grow(cache: &Cache, key: &ViewKey) {
    let attachment = fill(cache, key, &[]).unwrap();
    for version in (2..1000).take_while(|_| !attachment.is_lost()) {
        let object = Some(bulky(cache, version, 16 * KIB));
        event(
            cache,
            key,
            (version - 1, version),
            &version.to_string(),
            object,
        );
    }
    assert!(attachment.is_lost());
}

#[test]
fn a_watch_that_outgrows_the_cache_loses_its_own_view_and_no_other() {
    let cache = cache();
    let [proxy, dns, greedy] = ["proxy", "dns", "greedy"].map(|name| account(&cache, name));
    // Each of these is larger than the greedy view will be, but they share their bytes.
    let services = [bulky(&cache, 1, 600 * KIB)];
    let mut others = Vec::from_iter(
        [Identity::Node, proxy, dns].map(|who| fill(&cache, &view(who, ""), &services)),
    );
    others.push(fill(
        &cache,
        &view(greedy, "labelSelector=small"),
        &[bulky(&cache, 1, KIB)],
    ));
    let (key, woken) = (view(greedy, ""), cache.views.room_made());
    grow(&cache, &key);
    assert!(others.into_iter().all(|other| !other.unwrap().is_lost()));
    assert!(woken.has_changed().unwrap() && !cache.views.wants(&key));
    assert!(
        cache
            .views
            .shortage()
            .unwrap()
            .contains("secrets for greedy")
    );

    // Its watch has ended.
    (0..2).for_each(|_| drop(cache.views.take_released()));
    assert_eq!(cache.views.shortage(), None);
}

#[test]
fn a_view_that_was_dropped_for_room_is_wanted_again_when_there_is_some() {
    let cache = cache();
    let (kubelets, pods) = (view(Identity::Node, ""), view(account(&cache, "app"), ""));
    let attachment = fill(&cache, &pods, &[bulky(&cache, 1, 300 * KIB)]).unwrap();
    fill(&cache, &kubelets, &[bulky(&cache, 1, 900 * KIB)]);
    assert!(attachment.is_lost() && !cache.views.wants(&pods));
    let woken = cache.views.room_made();
    event(&cache, &kubelets, (1, 2), "0", None);
    assert!(woken.has_changed().unwrap() && cache.views.wants(&pods));
    assert!(fill(&cache, &pods, &[bulky(&cache, 1, 300 * KIB)]).is_some());
    assert_eq!(cache.views.shortage(), None);
}

#[test]
fn the_kubelets_unwatched_view_is_due_when_it_fits_again() {
    let cache = cache();
    let [first, second] =
        ["labelSelector=a", "labelSelector=b"].map(|query| view(Identity::Node, query));
    fill(&cache, &first, &[bulky(&cache, 1, 700 * KIB)]);
    let _watch = fill(&cache, &second, &[]);
    event(
        &cache,
        &second,
        (1, 2),
        "0",
        Some(bulky(&cache, 2, 600 * KIB)),
    );
    assert!(cache.views.shortage().is_some() && cache.views.take_released().is_empty());
    event(&cache, &second, (2, 3), "0", None);
    assert_eq!(cache.views.take_released(), [first]);
}

#[test]
fn a_view_that_cannot_fit_is_fetched_a_few_times_a_day() {
    let cache = cache();
    let (key, objects) = (
        view(account(&cache, "app"), ""),
        [bulky(&cache, 1, 1100 * KIB)],
    );
    let mut fetches = 0;
    for _minute in 0..24 * 60 {
        while cache.views.wants(&key) && fetches < 100 {
            fetches += 1;
            assert!(fill(&cache, &key, &objects).is_none());
        }
        cache.views.take_released();
    }
    assert_eq!(fetches, 5);
}

#[test]
fn ten_thousand_selectors_cost_only_their_reader() {
    let cache = cache_within(Limits {
        views: 10_000,
        ..LIMITS
    });
    let [modest, greedy, late] = ["modest", "greedy", "late"].map(|name| account(&cache, name));
    let table = |reader, target| DocumentKey {
        owner: Some((reader, view(reader, "").scope.resource)),
        target,
        representation: Representation::JSON,
    };
    let queries = Vec::from_iter((0..10_100).map(|number| format!("labelSelector=l{number}")));
    let pause = |key| (cache.views).pause_list(key, "next".into(), 1, Draft::default());
    list(&cache, &view(modest, ""), 1, &[]);
    pause(view(modest, ""));
    (cache.documents).record_document(table(modest, ""), b"{}", NOW);
    let later = NOW + jiff::SignedDuration::from_secs(1);
    for (number, query) in queries.iter().enumerate() {
        (cache.views).record_list(
            &view(greedy, query),
            TypeMeta::default(),
            1,
            Draft::default(),
            later,
        );
        if number < 2100 {
            pause(view(greedy, query));
            (cache.documents).record_document(table(greedy, query), b"{}", later);
        }
    }
    list(&cache, &view(late, ""), 1, &[]);
    assert!(cache.views.len() <= 10_000);
    assert!(
        [modest, late]
            .iter()
            .all(|who| held(&cache, &view(*who, "")).is_some())
    );
    assert!(cache.views.resume_list(&view(modest, ""), "next").is_some());
    assert!(cache.documents.document(&table(modest, "")).is_some());
    assert!(
        cache
            .documents
            .document(&table(greedy, &queries[2099]))
            .is_some()
    );
}

#[test]
fn many_views_of_the_same_objects_are_limited_too() {
    let cache = cache_within(Limits {
        bytes: 64 * KIB,
        views: 100,
    });
    let greedy = account(&cache, "greedy");
    let objects = Vec::from_iter((0..100).map(|_| bulky(&cache, 1, 8)));
    for number in 0..50 {
        fill(
            &cache,
            &view(greedy, &format!("labelSelector=l{number}")),
            &objects,
        );
    }
    assert_eq!(cache.views.len(), 10);
}

#[test]
fn one_users_flood_of_tokens_costs_nobody_else_theirs() {
    let cache = cache();
    account(&cache, "modest");
    let greedy = User {
        username: "greedy".into(),
        uid: String::new(),
    };
    let later = NOW + jiff::SignedDuration::from_secs(1);
    for number in 0..8200 {
        cache.credentials.trust(&number.to_string(), &greedy, later);
    }
    assert!(cache.credentials.holder(Bearer::new("modest")).is_some());
    assert_eq!(cache.credentials.identities().len(), 8192 + 1);
}
