//! The site's tables, beside the API server's own for the same objects.

use anyhow::Result;
use holdfast_wire::table::Kind;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::client::TABLE;
use crate::edge::Edge;

#[tokio::test]
async fn each_row_and_each_selector_is_the_api_servers() -> Result<()> {
    let edge = Edge::start("tables").await?;
    let mut random = fastrand::Rng::with_seed(16);
    let slices = "/apis/discovery.k8s.io/v1/namespaces/tables/endpointslices";
    let all = [
        (
            Kind::Pod,
            edge.path("pods"),
            Vec::from_iter((0..150).map(|_| pod(&mut random))),
        ),
        (Kind::Service, edge.path("services"), services()),
        (
            Kind::EndpointSlice,
            slices.into(),
            Vec::from_iter((0..6).map(slice)),
        ),
        (Kind::Event, edge.path("events"), events()),
        (Kind::Node, "/api/v1/nodes".into(), nodes()),
    ];
    for (kind, path, specimens) in all {
        for (nth, mut specimen) in specimens.iter().cloned().enumerate() {
            let name = format!("tables-{nth}");
            specimen["metadata"]["name"] = json!(name);
            specimen["metadata"]["labels"]["specimen"] = json!(kind.name());
            let made = edge.admin.call("POST", &path, &specimen).await?.ok();
            if kind != Kind::Node && specimen["status"].is_object() {
                let status = json!({"status": specimen["status"]});
                (edge
                    .admin
                    .call("PATCH", &format!("{path}/{name}/status"), &status)
                    .await?)
                    .ok();
            }
            if made["metadata"]["finalizers"][0] == "holdfast.dev/test" {
                (edge
                    .admin
                    .call("DELETE", &format!("{path}/{name}"), &Value::Null)
                    .await?)
                    .ok();
            }
        }
        compare(
            &edge,
            kind,
            &format!("{path}?labelSelector=specimen%3D{}", kind.name()),
            specimens.len(),
        )
        .await?;
    }
    edge.admin
        .call(
            "DELETE",
            "/api/v1/nodes?labelSelector=specimen",
            &Value::Null,
        )
        .await?
        .ok();
    edge.finish().await
}

async fn compare(edge: &Edge, kind: Kind, path: &str, count: usize) -> Result<()> {
    let (client, before) = (edge.admin.accepting(TABLE), Timestamp::now());
    let table = client
        .get(&format!("{path}&includeObject=Object"))
        .await?
        .ok();
    let (after, rows) = (Timestamp::now(), table["rows"].as_array().unwrap());
    let plain = |columns: &Value| {
        let keys = ["name", "type", "format", "priority"];
        Vec::from_iter(
            columns
                .as_array()
                .unwrap()
                .iter()
                .map(|it| keys.map(|key| it[key].clone())),
        )
    };
    assert_eq!(plain(&kind.columns()), plain(&table["columnDefinitions"]));
    assert_eq!(rows.len(), count);
    for row in rows {
        // The server has read its clock for each cell, at some time between the two.
        let steps = (0..).map(|step| before + SignedDuration::from_millis(100 * step));
        let times = steps.take_while(|time| *time < after).chain([after]);
        let ours = Vec::from_iter(times.map(|now| kind.cells(&row["object"], now)));
        let cells = row["cells"].as_array().unwrap();
        let agrees = |index: usize| ours.iter().any(|ours| ours[index] == cells[index]);
        assert!(
            (0..cells.len()).all(agrees),
            "{} is not {} for {}",
            ours[0],
            row["cells"],
            row["object"]
        );
    }
    let fields = "metadata.name spec.nodeName spec.hostNetwork spec.restartPolicy status.phase status.podIP spec.priority \
        spec.unschedulable spec.type spec.clusterIP reason type source involvedObject.kind involvedObject.uid message";
    for field in fields.split_whitespace() {
        let value = kind.field(&rows[0]["object"], field);
        let selector = format!(
            "fieldSelector={field}%3D{}",
            value.as_deref().unwrap_or("x")
        );
        let answer = edge.admin.get(&format!("{path}&{selector}")).await?;
        assert_eq!(answer.code == 200, value.is_some(), "{kind:?} by {field}");
        if value.is_some() {
            let ours = rows
                .iter()
                .filter(|row| kind.field(&row["object"], field) == value);
            let ours =
                Vec::from_iter(ours.map(|row| row["object"]["metadata"]["name"].as_str().unwrap()));
            assert_eq!(answer.names(), ours, "{kind:?} by {field}");
        }
    }
    Ok(())
}

fn ago(seconds: i64) -> String {
    format!(
        "{:.0}",
        Timestamp::now() - SignedDuration::from_secs(seconds)
    )
}

fn pod(random: &mut fastrand::Rng) -> Value {
    let mut pick = |choices: Value| random.choice(choices.as_array().unwrap()).unwrap().clone();
    let (mut specs, mut statuses) = (Vec::new(), Vec::new());
    for name in ["setup", "sidecar", "first", "second"] {
        let state = pick(json!([
            {"running": {}}, {"running": {}}, {"running": {}}, {"waiting": {}},
            {"waiting": {"reason": "PodInitializing"}}, {"waiting": {"reason": "CrashLoopBackOff"}},
            {"terminated": {"exitCode": 0, "reason": "Completed"}}, {"terminated": {"exitCode": 0, "reason": "Completed"}},
            {"terminated": {"exitCode": 1, "reason": "Error"}}, {"terminated": {"exitCode": 137, "signal": 9}},
            {"terminated": {"exitCode": 2}},
        ]));
        let last = pick(
            json!([{}, {"terminated": {"exitCode": 1, "finishedAt": ago(4000 * name.len() as i64)}}]),
        );
        specs.push(json!({"name": name, "image": "none"}));
        statuses.push(json!({
            "name": name, "image": "none", "imageID": "", "state": state, "lastState": last,
            "ready": pick(json!([true, false])), "started": pick(json!([true, true, false])),
            "restartCount": pick(json!([0, 0, 3])),
        }));
    }
    specs[1]["restartPolicy"] = json!("Always");
    let inits = pick(json!([0, 0, 1, 2, 2])).as_u64().unwrap() as usize;
    let conditions = ["Ready", "Initialized", "holdfast.dev/gate", "PodScheduled"].map(|kind| {
        let reason = pick(json!(["Other", "Other", "Other", "SchedulingGated"]));
        json!({"type": kind, "status": pick(json!(["True", "False"])), "reason": reason})
    });
    json!({
        "metadata": {"finalizers": pick(json!([[], [], [], [], [], ["holdfast.dev/test"]]))},
        "spec": {
            "nodeName": "tables", "serviceAccountName": "app", "tolerations": [{"operator": "Exists"}],
            "initContainers": specs[2 - inits..2], "containers": specs[2..],
            "readinessGates": pick(json!([[], [{"conditionType": "holdfast.dev/gate"}]])),
        },
        "status": {
            "phase": pick(json!(["Pending", "Running", "Running", "Succeeded", "Failed"])),
            "reason": pick(json!(["", "", "", "Evicted", "NodeLost"])), "podIP": pick(json!(["", "10.1.2.3"])),
            "conditions": conditions, "initContainerStatuses": statuses[2 - inits..2], "containerStatuses": statuses[2..],
        },
    })
}

fn services() -> Vec<Value> {
    let ports = json!([{"name": "a", "port": 80}, {"name": "b", "port": 53, "protocol": "UDP"}]);
    let ingress = json!([{"ip": "192.0.2.9"}, {"hostname": "shop.example"}, {"ip": "192.0.2.10"}]);
    vec![
        json!({"spec": {"ports": ports, "selector": {"tier": "front", "app": "till"}}}),
        json!({"spec": {"clusterIP": "None"}}),
        json!({"spec": {"type": "NodePort", "ports": ports, "externalIPs": ["192.0.2.2", "192.0.2.1"]}}),
        json!({"spec": {"type": "ExternalName", "externalName": "bank.example"}}),
        json!({"spec": {"type": "LoadBalancer", "ports": ports}}),
        json!({
            "spec": {"type": "LoadBalancer", "ports": ports, "externalIPs": ["192.0.2.1"]},
            "status": {"loadBalancer": {"ingress": ingress}},
        }),
    ]
}

fn slice(size: usize) -> Value {
    let port =
        |nth: usize| json!({"name": format!("p{nth}"), "port": (nth != 1).then_some(80 + nth)});
    let endpoint = |nth| json!({"addresses": [format!("10.9.9.{}", nth + 1)]});
    json!({"addressType": "IPv4", "ports": Value::from_iter((0..size).map(port)), "endpoints": Value::from_iter((0..size).map(endpoint))})
}

/// Their ages are on both sides of each change of unit.
fn events() -> Vec<Value> {
    let (hour, day, year) = (3600, 86_400, 365 * 86_400);
    let limits = [
        0,
        120,
        600,
        3 * hour,
        8 * hour,
        2 * day,
        8 * day,
        2 * year,
        8 * year,
    ];
    let subject = json!({"kind": "Pod", "namespace": "tables", "name": "till", "fieldPath": "spec.containers{till}"});
    let mut events = Vec::from_iter(limits.map(|limit| {
        json!({
            "involvedObject": subject, "type": "Warning", "reason": "BackOff", "message": " padded\n", "count": limit % 7,
            "source": {"component": "kubelet", "host": "tables"},
            "firstTimestamp": ago(limit + limit / 20 + 5), "lastTimestamp": ago(limit - 40),
        })
    }));
    let time = ago(3 * day).replace('Z', ".000000Z");
    events.push(json!({"involvedObject": {"kind": "Pod", "namespace": "tables"}}));
    events.push(json!({
        "involvedObject": subject, "type": "Normal", "reason": "Scheduled", "action": "Binding", "eventTime": time,
        "reportingComponent": "scheduler", "reportingInstance": "one", "series": {"count": 4, "lastObservedTime": time},
    }));
    events
}

fn nodes() -> Vec<Value> {
    let roles = json!({"node-role.kubernetes.io/till": "", "node-role.kubernetes.io/edge": "", "kubernetes.io/role": "edge"});
    let status = |ready| {
        json!({
            "conditions": [{"type": "Ready", "status": ready}],
            "addresses": [{"type": "ExternalIP", "address": "192.0.2.7"}, {"type": "InternalIP", "address": "10.9.9.9"}],
            "nodeInfo": {"kubeletVersion": "v1.34.3", "osImage": "Debian", "kernelVersion": "6.1", "containerRuntimeVersion": "containerd://2"},
        })
    };
    vec![
        json!({}),
        json!({"metadata": {"labels": roles}, "status": status("True")}),
        json!({"spec": {"unschedulable": true}, "status": status("Unknown")}),
    ]
}
