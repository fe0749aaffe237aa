//! All that the released hub stored is served whole. `fixtures/format-1/make.sh` says what that is.

mod node;

use std::collections::BTreeSet;
use std::fs::File;
use std::process::Command;

use serde_json::{Value, json};

use self::node::{JSON, KUBELET, Node};
use crate::machine::{program, until};

/// The second start reads whatever the first has made of the files.
fn at_each_start(check: impl Fn(&Node)) {
    let mut node = Node::start();
    check(&node);
    node.restart();
    check(&node);
}

fn parsed(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap()
}

/// The fields of a message in which each has a length, but for the empty ones, which mean nothing.
fn fields(mut message: &[u8]) -> Vec<(u8, &[u8])> {
    let mut found = Vec::new();
    while let Some(&tag) = message.split_off_first() {
        let length = prost::decode_length_delimiter(&mut message).unwrap();
        found.push((tag, message.split_off(..length).unwrap()));
    }
    found.retain(|(_, value)| !value.is_empty());
    found
}

/// The type, the list's own metadata if it is a list, and the very bytes of all else.
fn protobuf(body: &[u8]) -> Vec<(u8, &[u8])> {
    let envelope = fields(body.strip_prefix(b"k8s\0").unwrap());
    let [kind, (_, content)] = envelope.try_into().unwrap();
    let mut content = fields(content);
    if kind.1.ends_with(b"List") {
        let (_, metadata) = content.remove(0);
        content.extend(fields(metadata));
    }
    content.push(kind);
    content
}

#[test]
fn each_read_gets_the_answer_that_the_api_server_gave() {
    at_each_start(|node| {
        let reads = node.text("reads");
        assert_eq!(reads.lines().count(), 12);
        for read in reads.lines() {
            let words: Vec<&str> = read.split(' ').collect();
            let [caller, accept, path, code, answer] = words.try_into().unwrap();
            let (status, body) = node.ask(caller, accept, &format!("GET {path}"), "");
            let text = String::from_utf8_lossy(&body);
            assert_eq!(status.to_string(), code, "{read}: {text}");
            if code == "404" {
                assert_eq!(parsed(&body)["reason"], "NotFound", "{read}");
            } else if accept.starts_with(JSON) {
                assert_eq!(parsed(&body), node.json(answer), "{read}");
            } else {
                assert_eq!(protobuf(&body), protobuf(&node.file(answer)), "{read}");
            }
        }
    });
}

#[test]
fn the_cache_command_lists_the_same_views() {
    let views = |listing: Value| -> BTreeSet<String> {
        let keys = ["reader", "resource", "namespace", "selector", "objects"];
        let views = listing.as_array().unwrap().iter();
        views
            .map(|view| json!(keys.map(|key| &view[key])).to_string())
            .collect()
    };
    at_each_start(|node| {
        let mut command = Command::new(program("holdfast-hub"));
        command.args(["cache", "--json", "--config"]);
        command.arg(node.machine.path("hub.yaml"));
        until("the command to be answered", || {
            command.output().unwrap().status.success()
        });
        let listing = parsed(&command.output().unwrap().stdout);
        assert_eq!(views(listing), views(node.json("cache.json")));
    });
}

#[test]
fn an_issued_token_is_repeated_to_the_kubelet_and_accepted_from_its_pod() {
    at_each_start(|node| {
        let request = "POST /api/v1/namespaces/default/serviceaccounts/reader/token";
        let (code, body) = node.ask(KUBELET, JSON, request, &node.text("token-request.json"));
        assert_eq!(code, 201);
        assert_eq!(parsed(&body)["status"]["token"], node.text("issued-token"));

        let read = "GET /api/v1/namespaces/default/configmaps/settings";
        let (code, body) = node.ask("issued-token", JSON, read, "");
        assert_eq!(
            (code, &parsed(&body)["data"]["colour"]),
            (200, &json!("red"))
        );
        node.machine
            .write("forged-token", node.text("issued-token") + "A");
        assert_eq!(node.ask("forged-token", JSON, read, "").0, 401);
    });
}

#[test]
fn the_kubelet_gets_its_own_lease() {
    at_each_start(|node| {
        let read = "GET /apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/edge-1";
        let lease = parsed(&node.ask(KUBELET, JSON, read, "").1);
        for field in ["/metadata/uid", "/spec/leaseDurationSeconds"] {
            let stored = node.json("lease.json").pointer(field).cloned().unwrap();
            assert_eq!(lease.pointer(field), Some(&stored));
        }
    });
}

#[test]
fn the_status_shows_the_same_pool_certificates_addresses_and_events() {
    at_each_start(|node| {
        until("the pool and the addresses to be read", || {
            let status = node.machine.status();
            status["pool"]["name"].is_string() && status["addresses"].is_object()
        });
        let (now, then) = (node.machine.status(), node.json("status.json"));
        for field in [
            "/cache/state",
            "/cache/queuedEvents",
            "/pool/name",
            "/pool/epoch",
            "/pool/members",
            "/pool/term",
            "/routing/enabled",
            "/hubCertificate/expires",
            "/servingCertificate/expires",
            "/addresses/ipv4",
            "/addresses/ipv6",
        ] {
            let stored = then.pointer(field).unwrap();
            assert_eq!(now.pointer(field), Some(stored), "{field}");
        }
        assert_eq!(now["cache"]["queuedEvents"], 2);
        assert_eq!(now["cache"]["discarded"], Value::Null);
        assert!(!node.machine.path("state/cache/damaged").exists());
    });
}

#[test]
fn a_pod_gets_its_addresses_again() {
    at_each_start(|node| {
        let ipam = json!({"type": "holdfast-ipam", "runDir": node.machine.path("run")});
        let network = json!({"cniVersion": "1.0.0", "name": "pods", "ipam": ipam});
        node.machine.write("network.json", network.to_string());
        let add = || {
            Command::new(program("holdfast-ipam"))
                .env("CNI_COMMAND", "ADD")
                .env("CNI_CONTAINERID", "till-2")
                .env("CNI_IFNAME", "eth0")
                .env("CNI_NETNS", node.machine.path("netns"))
                .env("CNI_ARGS", "K8S_POD_NAMESPACE=default;K8S_POD_NAME=till")
                .stdin(File::open(node.machine.path("network.json")).unwrap())
                .output()
                .unwrap()
        };
        until("the plugin to be answered", || add().status.success());
        assert_eq!(parsed(&add().stdout), node.json("cni-result.json"));
    });
}

/// In a mount namespace of its own, where the fixture's folder is `/etc` and there is no systemctl.
#[test]
fn the_record_of_an_installation_says_what_to_undo() {
    const SCRIPT: &str = r#"mount --bind "$1" /etc; mount -t tmpfs tmpfs /run; mkdir -p /run/systemd/system
        export PATH=/nowhere; "$2" install --dry-run; "$2" uninstall --dry-run"#;
    let machine = node::unpacked();
    let output = Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-ec", SCRIPT, "sh"])
        .arg(machine.path("etc"))
        .arg(program("holdfast-hub"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let said = String::from_utf8(output.stdout).unwrap();
    for expected in [
        "installed already",
        "remove /etc/systemd/system/kubelet.service.d/90-holdfast.conf",
        "restart the kubelet with /etc/kubernetes/kubelet.conf",
        "remove /etc/holdfast/hub.yaml",
        "remove /var/lib/holdfast",
    ] {
        assert!(said.contains(expected), "{expected:?} is not in {said}");
    }
}
