//! `holdfast-hub run` as an operator meets it, with no API server to be had.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod disk;
mod format_1;
mod machine;

use std::fs;
use std::io::Read;
use std::net::{TcpListener, TcpStream};

use base64::prelude::*;
use serde_json::json;

use self::machine::{Machine, certificate, until};

#[test]
fn each_mistake_gets_one_line_with_its_cause_and_remedy() {
    let machine = Machine::new();
    let (admin_certificate, admin_key) = certificate("kubernetes-admin");
    machine.write("admin.pem", admin_certificate + &admin_key);
    machine.write(
        "mismatched.pem",
        certificate("system:node:edge-1").0 + &admin_key,
    );
    machine.write("short.key", "abc");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (config, kubeconfig) = (machine.config(), machine.kubeconfig());
    let in_config = |from: &str, to: &str| (config.replace(from, to), kubeconfig.clone());
    let added = |line: &str| (format!("{config}{line}\n"), kubeconfig.clone());
    let in_kubeconfig = |from: &str, to: &str| (config.clone(), kubeconfig.replace(from, to));
    let cases = [
        (
            in_config("stateDir", "state_dir"),
            "did you mean `stateDir`?",
        ),
        (
            in_config("kubeconfig: kubelet.conf", ""),
            "missing field `kubeconfig`",
        ),
        (
            in_config("kubelet.conf", "absent.conf"),
            "absent.conf: cannot read it",
        ),
        (in_config(&config, ""), "the file is empty"),
        (
            in_config(&machine.kubelet.to_string(), "10261"),
            "write it like 127.0.0.1:10261",
        ),
        (
            in_config(
                &machine.kubelet.to_string(),
                &taken.local_addr().unwrap().to_string(),
            ),
            "stop the program that has the port, or change listen.kubelet",
        ),
        (
            in_config(&machine.plain.to_string(), "0.0.0.0:10260"),
            "use a loopback address",
        ),
        (
            in_config("pods: off", "pods: 192.0.2.1:10268"),
            "use a link-local or loopback address",
        ),
        (
            in_config("stateDir: state", "stateDir: short.key/state"),
            "change stateDir",
        ),
        (added("servers: [http://api]"), "write it like https://"),
        (
            in_config("stateDir: state", "stateDir:"),
            "a key has no value at line 2",
        ),
        (added("version: 2"), "upgrade the hub"),
        (
            added("nodeName: edge-2"),
            "is for node \"edge-1\", not \"edge-2\"",
        ),
        (
            added("cache: {keyFile: short.key}"),
            "shorter than 16 bytes",
        ),
        (
            in_kubeconfig("node.pem", "admin.pem"),
            "which is not a node",
        ),
        (
            in_kubeconfig("node.pem", "mismatched.pem"),
            "does not fit the client certificate",
        ),
        (
            in_kubeconfig("ca.pem", "short.key"),
            "is not a PEM certificate",
        ),
        (
            in_kubeconfig("current-context: node", "current-context: other"),
            "has no context \"other\"",
        ),
        (
            in_kubeconfig("current-context: node", ""),
            "set current-context",
        ),
        (
            in_kubeconfig("client-key: node.pem", "client-key-data: SECRET!"),
            "client-key-data is not base64",
        ),
        (
            in_kubeconfig("client-key: node.pem", "client-key-data: [SECRET"),
            "line",
        ),
        (
            in_kubeconfig(&machine.api.to_string(), &machine.kubelet.to_string()),
            "leads to the hub itself",
        ),
    ];
    for ((config, kubeconfig), expected) in cases {
        machine.write("hub.yaml", config);
        machine.write("kubelet.conf", kubeconfig);
        let complaint = machine.complaint();
        assert!(
            complaint.contains(expected) && !complaint.contains("SECRET"),
            "{expected:?} is not in {complaint:?}"
        );
    }
}

#[test]
fn files_are_read_as_people_save_them() {
    let machine = Machine::new();
    let embedded = |name: &str| BASE64_STANDARD.encode(fs::read(machine.path(name)).unwrap());
    let with_data = (machine
        .kubeconfig()
        .replace(": node.pem", &format!("-data: {}", embedded("node.pem"))))
    .replace(": ca.pem", &format!("-data: {}", embedded("ca.pem")));
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 =
        |text: &str| Vec::from_iter(windows(text).encode_utf16().flat_map(u16::to_le_bytes));
    let by_path = ("client-key", json!(machine.path("node.pem")));
    let forms = [
        (
            machine.config().into_bytes(),
            with_data.into_bytes(),
            ("client-key-data", json!(embedded("node.pem"))),
        ),
        (
            windows(&machine.config()).into_bytes(),
            windows(&machine.kubeconfig()).into_bytes(),
            by_path.clone(),
        ),
        (
            utf16(&machine.config()),
            utf16(&machine.kubeconfig()),
            by_path,
        ),
    ];
    for (config, kubeconfig, (key, value)) in forms {
        machine.write("hub.yaml", config);
        machine.write("kubelet.conf", kubeconfig);
        let hub = machine.start(None);
        assert_eq!(machine.status()["node"], "edge-1");
        let written: serde_json::Value =
            serde_json::from_slice(&fs::read(machine.path("state/kubelet.kubeconfig")).unwrap())
                .unwrap();
        assert_eq!(written["users"][0]["user"][key], value);
        assert!(hub.terminate().success());
    }
}

#[test]
fn the_cache_opens_only_with_its_systemd_credential() {
    let machine = Machine::new();
    let run_with = |secret: &str| {
        machine.write("holdfast-cache-key", secret.repeat(32));
        machine.start(Some(&machine.path("")))
    };
    let hub = run_with("a");
    assert_eq!(machine.post_event(), 201);
    assert!(hub.terminate().success());
    assert!(!machine.path("state/cache.key").exists());
    for (secret, events, state) in [("a", 1, "healthy"), ("b", 0, "degraded")] {
        let _hub = run_with(secret);
        let cache = &machine.status()["cache"];
        assert_eq!(
            (&cache["queuedEvents"], &cache["state"]),
            (&json!(events), &json!(state))
        );
    }
}

#[test]
fn a_kill_at_any_moment_leaves_a_sound_store() {
    let machine = Machine::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut saved = 0;
    for _ in 0..12 {
        let _killed_at_end_of_round = machine.start(None);
        let cache = &machine.status()["cache"];
        assert_eq!(cache["state"], "healthy", "{cache}");
        assert!(cache["queuedEvents"].as_u64().unwrap() >= saved, "{cache}");
        assert_eq!(machine.post_event(), 201);
        until("the store to save", || {
            machine.status()["cache"]["unsaved"] == false
        });
        saved = machine.status()["cache"]["queuedEvents"].as_u64().unwrap();
        assert_eq!(machine.post_event(), 201);
        // Around the time of the next write.
        std::thread::sleep(std::time::Duration::from_millis(random.u64(490..530)));
    }
}

#[test]
fn a_second_hub_does_not_touch_the_first_ones_state() {
    let (first, second) = (Machine::new(), Machine::new());
    let _hub = first.start(None);
    second.write(
        "hub.yaml",
        second.config().replace(
            "stateDir: state",
            &format!("stateDir: {}", first.path("state").display()),
        ),
    );
    assert!(second.complaint().contains("another hub is using"));
}

#[test]
fn connections_past_the_limit_are_closed_and_other_listeners_go_on() {
    let (_, most) =
        nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).unwrap();
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, most, most).unwrap();
    let machine = Machine::new();
    let _hub = machine.start(None);
    let open = Vec::from_iter((0..1024).map(|_| {
        let mut stream = TcpStream::connect(machine.plain).unwrap();
        std::io::Write::write_all(&mut stream, b"GET /version HTTP/1.1\r\n\r\n").unwrap();
        stream.read_exact(&mut [0]).unwrap();
        stream
    }));
    assert!(machine::http(machine.plain, "GET /version", "").is_none());
    assert_eq!(machine.status()["uplink"], "down");
    drop(open);
    until("a connection to be taken again", || {
        machine::http(machine.plain, "GET /version", "").is_some()
    });
}
