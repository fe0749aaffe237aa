//! The CNI plugin, called as a runtime calls it, with a real hub behind it.

use holdfast_testbed::Process;

use super::*;

const ADD: [(&str, &str); 4] = [
    ("CNI_COMMAND", "ADD"),
    ("CNI_CONTAINERID", "sandbox"),
    ("CNI_IFNAME", "eth0"),
    ("CNI_NETNS", "/run"),
];

fn network_with(changes: Value) -> String {
    let mut network = network();
    json_patch::merge(&mut network, &changes);
    network.to_string()
}

#[tokio::test]
async fn bad_calls_get_the_error_codes_of_the_specification() -> Result<()> {
    let bed = Bed::get().await?;
    let (none, old) = (json!({}), json!({"cniVersion": "1.0.0"}));
    let bad_route = json!({"ipam": {"routes": [{"dst": "default"}]}});
    for (variable, changes, code, words) in [
        (("", ""), json!({"cniVersion": "0.3.1"}), 1, "0.3.1"),
        (("", ""), json!({"cniVersion": null}), 1, "cniVersion"),
        (("CNI_COMMAND", "GC"), old.clone(), 1, "1.1.0"),
        (("CNI_COMMAND", "STATUS"), old, 1, "1.1.0"),
        (
            ("", ""),
            json!({"ipam": {"subnet": "10.0.0.0/8"}}),
            2,
            "ipam.subnet",
        ),
        (("CNI_COMMAND", ""), none.clone(), 4, "CNI_COMMAND"),
        (("CNI_COMMAND", "PUT"), none.clone(), 4, "CNI_COMMAND"),
        (
            ("CNI_CONTAINERID", "../x"),
            none.clone(),
            4,
            "CNI_CONTAINERID",
        ),
        (("CNI_IFNAME", ""), none.clone(), 4, "CNI_IFNAME"),
        (("CNI_NETNS", ""), none.clone(), 4, "CNI_NETNS"),
        (("CNI_ARGS", "IP=10.0.0.9"), none.clone(), 4, "CNI_ARGS"),
        (("", ""), json!({"name": null}), 7, "name"),
        (("", ""), bad_route, 7, "invalid"),
        // This host has no hub.
        (("", ""), none.clone(), 11, "try again later"),
        (("CNI_COMMAND", "STATUS"), none, 50, "does not answer"),
    ] {
        let variables = ADD
            .into_iter()
            .chain([variable])
            .filter(|it| !it.0.is_empty());
        let input = network_with(changes);
        let answer = bed
            .cni(CLOUD, &variables.collect::<Vec<_>>(), &input)
            .await?;
        let message = answer["msg"].as_str().unwrap_or_default();
        assert!(
            answer["code"] == code && message.contains(words),
            "{input}: {answer}"
        );
    }
    assert_eq!(bed.cni(CLOUD, &ADD, "{").await?["code"], 6);
    assert_eq!(bed.call(CLOUD, "DEL", "sandbox", "pod").await?, Value::Null);
    assert_eq!(
        bed.cni(
            CLOUD,
            &[("CNI_COMMAND", "VERSION")],
            r#"{"cniVersion":"1.0.0"}"#
        )
        .await?,
        json!({"cniVersion": "1.0.0", "supportedVersions": ["0.4.0", "1.0.0", "1.1.0"]})
    );
    Ok(())
}

#[tokio::test]
async fn every_operation_works_on_both_families_with_no_cloud() -> Result<()> {
    let ipam = json!({
        "ranges": ["10.220.0.0/24", "fd20::/64"], "gateway": "10.220.0.254",
        "warmIPTarget": 2, "minimumIPTarget": 0, "coolDown": "1h",
    });
    let (bed, node) = (Bed::site("dual", 1, ipam).await?, "dual-1");
    bed.until_condition(node, "WarmIPReady", "True").await?;
    bed.cluster.cut(node).await?;
    assert_eq!(bed.call(node, "STATUS", "", "").await?, Value::Null);

    let routes = json!([{"dst": "0.0.0.0/0"}, {"dst": "::/0", "gw": "fd20::9"}]);
    let dns = json!({"nameservers": ["10.220.0.53"]});
    let old = network_with(json!({"cniVersion": "0.4.0", "ipam": {"routes": routes, "dns": dns}}));
    let result = bed.cni(node, &ADD, &old).await?;
    let ips = json!([
        {"version": "4", "address": "10.220.0.1/24", "gateway": "10.220.0.254"},
        {"version": "6", "address": "fd20::2/64", "gateway": "fd20::1"},
    ]);
    assert_eq!(
        result,
        json!({"cniVersion": "0.4.0", "ips": ips, "routes": routes, "dns": dns})
    );

    // The assignment is on the disk alone, with no time to get there after ADD returned.
    bed.cluster.kill(node, Process::Hub).await?;
    bed.shell(node, "rm -r /run/holdfast").await?;
    bed.cluster.start_process(node, Process::Hub).await?;
    assert_eq!(bed.add(node, "second", "second").await?, "10.220.0.2");
    assert_eq!(bed.cni(node, &ADD, &old).await?, result);
    assert_eq!(bed.call(node, "ADD", "third", "third").await?["code"], 11);
    assert_eq!(bed.call(node, "STATUS", "", "").await?, Value::Null);

    let check = [&ADD[..], &[("CNI_COMMAND", "CHECK")]].concat();
    let matching = network_with(json!({"prevResult": result}));
    assert_eq!(bed.cni(node, &check, &matching).await?, Value::Null);
    let other = network_with(json!({"prevResult": {"ips": [{"address": "10.220.0.9/24"}]}}));
    assert_eq!(bed.cni(node, &check, &other).await?["code"], 100);

    let valid = json!([{"containerID": "second", "ifname": "eth0"}]);
    let collection = network_with(json!({"cni.dev/valid-attachments": valid}));
    assert_eq!(
        bed.cni(node, &[("CNI_COMMAND", "GC")], &collection).await?,
        Value::Null
    );
    assert_eq!(bed.cni(node, &check, &matching).await?["code"], 3);
    assert_eq!(
        bed.call(node, "CHECK", "second", "second").await?,
        Value::Null
    );
    for _ in 0..2 {
        assert_eq!(
            bed.call(node, "DEL", "second", "second").await?,
            Value::Null
        );
    }
    assert_eq!(
        bed.call(node, "CHECK", "second", "second").await?["code"],
        3
    );
    assert_eq!(bed.add(node, "second-again", "second").await?, "10.220.0.2");
    Ok(())
}
