use std::sync::Arc;

use super::*;

const RULES: ServiceRules = ServiceRules {
    topology: Topology::Cluster,
    publishes_unready: false,
};

fn port(name: &str, number: u16) -> Port {
    Port {
        name: name.into(),
        protocol: "TCP".into(),
        number,
    }
}

fn web(uid: &str) -> Resident {
    Resident {
        uid: uid.into(),
        namespace: "shop".into(),
        labels: [("app".into(), "web".into())].into(),
        ports: vec![port("http", 8080)],
        ready: true,
        addresses: vec![ip("fd00::9"), ip("10.0.0.9")],
        ..Resident::default()
    }
}

/// What `b` lists at `version`.
fn on_b(version: u64, pods: &[Resident]) -> Residents {
    let selection = Selection {
        selector: [("app".into(), "web".into())].into(),
        ports: vec![ServicePort {
            name: String::new(),
            protocol: "TCP".into(),
            target: TargetPort::Name("http".into()),
        }],
    };
    let residents = pods.iter().cloned().map(Arc::new).collect();
    let register = Arc::new(Register { version, residents });
    let services = [
        ("shop/web", &selection),
        ("shop/manual", &Selection::default()),
    ];
    Residents::new([("b".into(), register)].into(), services)
}

fn slice(number: u16, endpoints: &[Endpoint]) -> Published {
    Published {
        version: 10,
        is_ipv4: true,
        ports: vec![port("", number)],
        endpoints: endpoints.to_vec(),
    }
}

fn added(residents: &Residents, known: &Knowledge, slices: &[Published]) -> Vec<String> {
    let gains = residents.additions(known, RULES, "shop/web", &Vec::from_iter(slices));
    let describe = |(at, gain): (usize, Additions)| {
        let ports = gain.ports.map(|ports| ports[0].number);
        format!("{at} {} {ports:?}", gain.endpoints[0].0)
    };
    gains.into_iter().map(describe).collect()
}

#[test]
fn a_replacement_takes_the_place_of_the_pod_that_went() {
    let (residents, known) = (
        on_b(11, &[web("new")]),
        knowing(true, &[], &[("b", "pod-b", ready(true))]),
    );
    assert_eq!(
        added(&residents, &known, &[slice(8080, &[on("b")])]),
        ["0 10.0.0.9 None"]
    );
    assert!(!residents.can_serve(&known, RULES, 10, &on("b")));
    assert!(residents.can_serve(&known, RULES, 10, &on("c")));
    assert!(
        residents.can_serve(&known, RULES, 11, &on("b")),
        "the slice is as new"
    );
    assert!(!residents.are_selected_by("shop/manual"));
}

#[test]
fn only_a_serving_pod_that_the_cloud_would_publish_is_added() {
    let (quiet, slices) = (knowing(true, &[], &[]), [slice(8080, &[on("c")])]);
    let changed = |change: fn(&mut Resident)| {
        let mut pod = web("new");
        change(&mut pod);
        on_b(11, &[pod])
    };
    let cases = [
        ("unready", changed(|pod| pod.ready = false), &quiet),
        ("terminating", changed(|pod| pod.terminating = true), &quiet),
        ("not selected", changed(|pod| pod.labels.clear()), &quiet),
        (
            "of another namespace",
            changed(|pod| pod.namespace = "x".into()),
            &quiet,
        ),
        (
            "of another family",
            changed(|pod| pod.addresses.truncate(1)),
            &quiet,
        ),
        ("published", changed(|pod| pod.uid = "pod-c".into()), &quiet),
        ("left out since", on_b(9, &[web("new")]), &quiet),
        (
            "on a dead node",
            changed(|_| {}),
            &knowing(true, &["b"], &[]),
        ),
        (
            "reported unready",
            changed(|_| {}),
            &knowing(true, &[], &[("b", "new", ready(false))]),
        ),
    ];
    for (case, residents, known) in cases {
        assert_eq!(added(&residents, known, &slices), [""; 0], "{case}");
    }
    assert_eq!(added(&changed(|_| {}), &quiet, &slices).len(), 1);
}

#[test]
fn a_pod_that_started_in_the_dark_is_added_by_its_kubelets_report() {
    let pending = Resident {
        ready: false,
        addresses: Vec::new(),
        ..web("new")
    };
    let started = PodStatus {
        ready: Some(true),
        addresses: Some(vec![ip("10.0.0.7")]),
    };
    let known = knowing(true, &[], &[("b", "new", started)]);
    assert_eq!(
        added(&on_b(9, &[pending]), &known, &[slice(8080, &[])]),
        ["0 10.0.0.7 None"]
    );
}

#[test]
fn a_pod_with_other_ports_takes_only_a_slice_in_which_nothing_serves() {
    let (residents, known) = (on_b(11, &[web("new")]), knowing(true, &[], &[]));
    let (serving, spare) = (slice(80, &[on("c")]), slice(80, &[on("b")]));
    assert_eq!(
        added(&residents, &known, std::slice::from_ref(&serving)),
        [""; 0]
    );
    assert_eq!(
        added(&residents, &known, &[serving, spare.clone()]),
        ["1 10.0.0.9 Some(8080)"]
    );
    assert_eq!(
        added(&residents, &known, &[spare, slice(8080, &[])]),
        ["1 10.0.0.9 None"]
    );
}

#[test]
fn a_newer_register_corrects_an_endpoint_and_a_report_corrects_that() {
    let (residents, published) = (
        on_b(11, &[web("pod-b")]),
        Endpoint {
            ready: false,
            serving: false,
            ..on("b")
        },
    );
    let action = |known| residents.action(&known, RULES, true, 10, &published);
    let serving = EndpointAction::Changed {
        ready: true,
        serving: true,
        address: ip("10.0.0.9"),
        cause: Cause::PodReport,
    };
    assert_eq!(action(knowing(true, &[], &[])), serving);
    assert!(!action(knowing(true, &[], &[("b", "pod-b", ready(false))])).is_ready(&published));
    assert!(!action(knowing(true, &["b"], &[])).is_ready(&published));
}
