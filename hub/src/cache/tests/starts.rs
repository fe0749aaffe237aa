//! What a pod read as it started, it needs again after a reboot, however much later.

use base64::prelude::*;
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::ApiRequest;
use jiff::SignedDuration;
use serde_json::json;

use super::rig::*;
use crate::cache::*;

fn identity_of_pod(cache: &Cache, uid: &str) -> Identity {
    let claims =
        json!({"sub": uid, "kubernetes.io": {"serviceaccount": {"uid": uid}, "pod": {"uid": uid}}});
    let token = format!(
        "e30.{}.e30",
        BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
    );
    let spec = TokenSpec {
        pod_uid: uid.into(),
        ..TokenSpec::default()
    };
    let credentials = &cache.credentials;
    credentials.record_grant(&spec, token.clone(), NOW, NOW);
    credentials.holder(Bearer::new(&token)).unwrap().identity
}

fn list_pods(cache: &Cache, phases: &[&str]) {
    let ApiRequest::List(scope, _) = ApiRequest::parse("GET", "/api/v1/pods", "") else {
        panic!("not a list")
    };
    let mut draft = Draft::default();
    for phase in phases {
        let pod = json!({"metadata": {"uid": phase}, "status": {"phase": phase, "startTime": NOW}});
        let stored = cache.objects.intern(1, pod.to_string().as_bytes());
        draft.add(format!("n/{phase}"), stored.unwrap());
    }
    let key = ViewKey {
        scope,
        ..view(Identity::Node, "")
    };
    (cache.views).record_list(&key, TypeMeta::default(), 1, draft, NOW);
}

#[test]
fn a_view_that_a_running_pod_read_as_it_started_is_never_collected() {
    let cache = cache();
    let [running, finished] = ["Running", "Succeeded"].map(|uid| identity_of_pod(&cache, uid));
    let read = [
        (
            view(running, "labelSelector=start"),
            SignedDuration::from_secs(5),
        ),
        (
            view(running, "labelSelector=later"),
            SignedDuration::from_hours(3),
        ),
        (view(finished, ""), SignedDuration::from_secs(5)),
    ];
    for (key, after) in &read {
        (cache.views).record_list(key, TypeMeta::default(), 1, Draft::default(), NOW + *after);
    }
    for _hour in 0..400 * 24 {
        list_pods(&cache, &["Running", "Succeeded"]);
        cache.views.collect(NOW);
    }
    let kept = || read.each_ref().map(|(key, _)| held(&cache, key).is_some());
    assert_eq!(kept(), [true, false, false]);

    list_pods(&cache, &[]);
    cache.views.collect(NOW);
    assert_eq!(kept(), [false; 3]);
}
