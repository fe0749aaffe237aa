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
        (("", ""), json!({"cniVersion": "0.2.0"}), 1, "0.2.0"),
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
        (
            ("", ""),
            json!({"runtimeConfig": {"ips": ["till"]}}),
            7,
            "runtimeConfig.ips",
        ),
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
        json!({"cniVersion": "1.0.0", "supportedVersions": ["0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"]})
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

#[tokio::test]
async fn an_old_runtime_gets_the_address_that_it_asks_for() -> Result<()> {
    let ipam = json!({"ranges": ["10.221.0.0/24"], "exclude": ["10.221.0.128/25"], "warmIPTarget": 2, "minimumIPTarget": 0});
    let (bed, node) = (Bed::site("static", 1, ipam).await?, "static-1");
    bed.until_condition(node, "WarmIPReady", "True").await?;
    let ask = async |sandbox: &str, address: &str| {
        let network =
            network_with(json!({"cniVersion": "0.3.1", "runtimeConfig": {"ips": [address]}}));
        let variables = [&ADD[..], &[("CNI_CONTAINERID", sandbox)]].concat();
        bed.cni(node, &variables, &network).await
    };
    let answer = ask("first", "10.221.0.200/24").await?;
    assert_eq!(answer["cniVersion"], "0.3.1");
    assert_eq!(
        answer["ips"],
        json!([{"version": "4", "address": "10.221.0.200/24", "gateway": "10.221.0.1"}])
    );

    // One in use, one that another node may be given, and one of another network.
    bed.cluster.cut(node).await?;
    bed.cluster.restart(node, Process::Hub).await?;
    assert_eq!(bed.add(node, "second", "second").await?, "10.221.0.2");
    for address in ["10.221.0.200", "10.221.0.2", "10.221.0.100", "10.9.0.1"] {
        let answer = ask("third", address).await?;
        assert!(
            answer["msg"]
                .as_str()
                .is_some_and(|it| it.contains(address)),
            "{answer}"
        );
    }
    assert_eq!(
        ask("third", "10.221.0.3").await?["ips"][0]["address"],
        "10.221.0.3/24"
    );
    Ok(())
}

#[tokio::test]
async fn a_macvlan_pod_with_only_ipv6_reaches_the_hub() -> Result<()> {
    let ipam = json!({"ranges": ["fd22::/64"], "warmIPTarget": 1, "minimumIPTarget": 0});
    let (bed, node) = (Bed::site("six", 1, ipam).await?, "six-1");
    let hub = "fd68:6f6c:6466::1";
    // What holdfast-hub-address.service does.
    bed.shell(
        node,
        &format!("ip address add {hub} dev lo nodad; ip netns add pod"),
    )
    .await?;
    bed.cluster.restart(node, Process::Hub).await?;
    bed.until_condition(node, "WarmIPReady", "True").await?;
    let variables = [&ADD[..], &[("CNI_NETNS", "/run/netns/pod")]].concat();
    let answer = bed
        .cni(node, &variables, &network_with(json!({"type": "macvlan"})))
        .await?;
    assert_eq!(answer["ips"][0]["address"], "fd22::2/64", "{answer}");

    // The macvlan plugin's part.
    let own =
        "ip -n pod link add eth0 up type veth; ip -n pod address add fd22::2/64 dev eth0 nodad";
    bed.shell(node, own).await?;
    let call = format!(
        "kubectl config view --flatten -o jsonpath={{..certificate-authority-data}} | base64 -d >/run/ca.crt
        ip netns exec pod curl -sS -m 3 --cacert /run/ca.crt https://[{hub}]:{}/api -o /dev/null -w '%{{http_code}}' 2>&1 || true",
        holdfast_proto::names::PODS_PORT
    );
    // It has no token. The hub's own authority vouches for the address.
    bed.until_output(node, &call, "403").await
}
