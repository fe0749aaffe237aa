//! One machine's life with the hub, from unpacking the tarball to purging the package.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use holdfast_proto::names::{
    ADMIN_PORT, DELEGATED_BY, KUBELET_PORT, LEASE_NAMESPACE, PEER_PORT, PODS_PORT,
};
use holdfast_testbed::{CLOUD, Cluster};
use k8s_openapi::api::coordination::v1::Lease;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};

use crate::machine::{self, Machine, NODE};
use crate::{Shell, cluster, gates};

const WORKLOAD: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: till}
stringData: {password: hunter2}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prices}
data: {tea: "3"}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /var/log}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: receipts}
spec: {resources: {requests: {storage: 1Mi}}, accessModes: [ReadWriteOnce], volumeName: disk}
---
apiVersion: v1
kind: Pod
metadata: {name: till}
spec:
  nodeName: machine
  containers:
    - name: till
      image: holdfast.local/busybox:1
      env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: till, key: password}}}]
      volumeMounts: [{name: prices, mountPath: /prices}, {name: receipts, mountPath: /receipts}]
  volumes:
    - {name: prices, configMap: {name: prices}}
    - {name: receipts, persistentVolumeClaim: {claimName: receipts}}
"#;
/// All that an installation could leave behind.
const TRACES: &str = r#"
    find /etc /var/lib/kubelet/pki -printf '%p %y %m %u %l\n' | sort | cksum
    find /etc/kubernetes /etc/systemd /lib/systemd/system -type f -exec cksum {} + | sort
    ls -d /var/lib/holdfast /run/holdfast 2>/dev/null || true
    ip -brief address show lo
    systemctl show --property Environment --property Wants --property ActiveState kubelet
    systemctl show --property ActiveState holdfast-hub
    tr '\0' ' ' </proc/$(systemctl show --value --property MainPID kubelet)/cmdline"#;
const TILL: &str = "in-container till sh -c 'echo $PASSWORD $(cat /prices/tea)'";
/// When the container started.
const TILL_START: &str = "in-container till cut -d' ' -f22 /proc/1/stat";
/// Stops the hub between a request's head and its body.
const STOP_MID_REQUEST: &str = r#"
    {
        until grep -qs '100 Continue' /tmp/trace || test -e /tmp/ended; do sleep 0.05; done
        kill $(systemctl show --value --property MainPID holdfast-hub)
        sleep 0.2
        echo '{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}'
    } | {
        curl --silent --verbose 2>/tmp/trace --http1.1 --expect100-timeout 60 --insecure \
            --cert /var/lib/kubelet/pki/kubelet-client-current.pem --header Content-Type:application/json \
            --request POST --upload-file - https://127.0.0.1:10261/apis/authentication.k8s.io/v1/selfsubjectreviews || true
        touch /tmp/ended
    } | grep system:node:machine"#;
const KUBELET_PID: &str = "systemctl show --property MainPID kubelet";

#[tokio::test]
async fn install_restart_upgrade_reboot_and_uninstall() -> Result<()> {
    let cluster = cluster().await?;
    let packages = cluster.dir().join("packages");
    let (machine, ()) = tokio::try_join!(Machine::join(cluster), machine::package(&packages))?;
    cluster.apply(WORKLOAD).await?;
    machine.until(TILL, "hunter2 3").await?;
    let pod = machine.run(TILL_START).await?;
    let packages = packages.display();

    machine
        .run(&format!("tar -xzf {packages}/*.tar.gz -C /"))
        .await?;
    the_unit_is_sound(&machine).await?;
    a_failed_install_leaves_no_trace(&machine).await?;
    another_layout_works(&machine).await?;
    machine
        .run(&format!("cd / && tar -tzf {packages}/*.tar.gz | xargs rm"))
        .await?;

    // This machine's package database is empty.
    let install_package = format!("dpkg --force-depends --install {packages}/*.deb");
    machine.run(&install_package).await?;
    machine.run("test -x /opt/cni/bin/holdfast-ipam; zgrep -q dry /usr/share/man/man1/holdfast-hub-install.1.gz").await?;
    machine
        .run("grep -q doctor /usr/share/bash-completion/completions/holdfast-hub")
        .await?;
    let before = machine.run(TRACES).await?;
    machine.run("holdfast-hub install").await?;
    ensure!(
        machine
            .run("holdfast-hub install")
            .await?
            .contains("already")
    );
    the_commands_see_the_pod(cluster, &machine).await?;
    gates::a_driver_clears_its_taint(cluster, &machine).await?;
    gates::the_plugin_gets_addresses(cluster, &machine).await?;
    restarts_go_unnoticed(cluster, &machine, &install_package).await?;
    a_hung_hub_is_replaced(&machine).await?;
    assert_eq!(machine.run(TILL_START).await?, pod);

    machine
        .until("holdfast-hub status --json", r#""unsaved": false"#)
        .await?;
    cluster.cut(NODE).await?;
    let machine = machine.reboot().await?;
    machine.until(TILL, "hunter2 3").await?;
    machine
        .until("holdfast-hub doctor", "without the cloud? Yes.")
        .await?;
    machine
        .refused("dpkg --remove holdfast-hub", "wait for the uplink")
        .await?;

    cluster.heal(NODE).await?;
    let pod = machine.run(TILL_START).await?;
    machine
        .until("holdfast-hub uninstall --dry-run", "nothing has changed")
        .await?;
    machine.run("holdfast-hub uninstall").await?;
    assert_eq!(machine.run(TRACES).await?, before);
    the_kubelet_works(cluster, "after-uninstall").await?;
    assert_eq!(machine.run(TILL_START).await?, pod);

    machine.run("holdfast-hub install").await?;
    cluster.cut(NODE).await?;
    machine.run("holdfast-hub uninstall --force").await?;
    assert_eq!(machine.run(TRACES).await?, before);
    machine
        .run("dpkg --purge holdfast-hub; test ! -e /etc/holdfast; test ! -e /usr/bin/holdfast-hub")
        .await?;
    cluster.power_off(NODE).await
}

async fn the_unit_is_sound(machine: &Machine) -> Result<()> {
    let verify =
        "systemd-analyze verify --man=no holdfast-hub.service holdfast-hub-address.service";
    assert_eq!(machine.run(verify).await?, "");
    machine
        .run("systemd-analyze security --threshold=20 holdfast-hub.service")
        .await?;
    Ok(())
}

async fn a_failed_install_leaves_no_trace(machine: &Machine) -> Result<()> {
    let (before, kubelet) = (machine.run(TRACES).await?, machine.run(KUBELET_PID).await?);
    let plan = machine.run("holdfast-hub install --dry-run").await?;
    ensure!(
        plan.contains("add /etc/holdfast/hub.yaml") && plan.contains("90-holdfast.conf"),
        "{plan}"
    );
    for (config, why) in [
        (
            "kubeconfig: /etc/kubernetes/kubelet.conf\\nstatedir: /x",
            "did you mean `stateDir`?",
        ),
        (
            "kubeconfig: /etc/hostname",
            "the kubelet uses /etc/kubernetes/kubelet.conf",
        ),
        (
            "kubeconfig: ../kubernetes/kubelet.conf\\nlisten: {admin: 127.0.0.1:10248}",
            "change listen.admin",
        ),
        (
            "kubeconfig: ../kubernetes/kubelet.conf\\nservers: [127.0.0.1:1]",
            "while the node is connected",
        ),
    ] {
        machine
            .run(&format!(
                "mkdir /etc/holdfast; printf '{config}' >/etc/holdfast/hub.yaml"
            ))
            .await?;
        machine.refused("holdfast-hub install", why).await?;
        machine
            .run("rm /etc/holdfast/hub.yaml; rmdir /etc/holdfast")
            .await?;
    }
    let with_copied_certificate = "cd /etc/kubernetes; cp -p kubelet.conf kept
        trap 'mv kept kubelet.conf; rm copy.pem' EXIT
        cp /var/lib/kubelet/pki/kubelet-client-current.pem copy.pem
        sed -i s,/var/lib/kubelet/pki/kubelet-client-current,copy,g kubelet.conf
        holdfast-hub install";
    machine
        .refused(with_copied_certificate, "the kubelet rotates")
        .await?;
    assert_eq!(machine.run(KUBELET_PID).await?, kubelet);
    assert_eq!(machine.run(TRACES).await?, before);

    let firewall = format!(
        "nft 'add table ip wall; add chain ip wall in {{ type filter hook input priority 0; }}; add rule ip wall in tcp dport {KUBELET_PORT} drop'"
    );
    machine.run(&firewall).await?;
    let hang_up = "holdfast-hub install >/tmp/out & until grep -qs Waiting /tmp/out; do kill -0 $!; sleep 0.1; done; kill -HUP $!; wait $!";
    for (script, why) in [
        (
            "holdfast-hub install --timeout 2s",
            "has not renewed its lease through the hub; the node is as it was",
        ),
        (hang_up, "interrupted; the node is as it was"),
    ] {
        machine.refused(script, why).await?;
        assert_eq!(machine.run(TRACES).await?, before);
    }
    machine.run("nft delete table ip wall").await.map(drop)
}

/// A unit without kubeadm's variables, and a state folder elsewhere, in a file saved on Windows.
async fn another_layout_works(machine: &Machine) -> Result<()> {
    let setup = r#"
        mkdir /etc/holdfast /etc/systemd/system/kubelet.service.d
        printf '\357\273\277kubeconfig: ../kubernetes/kubelet.conf\r\nstateDir: /var/lib/edge/hub\r\n' >/etc/holdfast/hub.yaml
        command=$(tr '\0' ' ' </proc/$(systemctl show --value --property MainPID kubelet)/cmdline)
        printf '[Service]\nExecStart=\nExecStart=%s\n' "$command" >/etc/systemd/system/kubelet.service.d/20-own.conf
        systemctl daemon-reload"#;
    machine.run(setup).await?;
    let before = machine.run(TRACES).await?;
    machine
        .run("holdfast-hub install; test -s /var/lib/edge/hub/kubelet.kubeconfig")
        .await?;
    machine
        .run("holdfast-hub uninstall; test ! -e /var/lib/edge")
        .await?;
    assert_eq!(machine.run(TRACES).await?, before);
    let tidy = "rm -r /etc/holdfast /etc/systemd/system/kubelet.service.d; systemctl daemon-reload";
    machine.run(tidy).await.map(drop)
}

async fn the_commands_see_the_pod(cluster: &Cluster, machine: &Machine) -> Result<()> {
    // CoreDNS started before there was a hub, and `install` has replaced it.
    let sound = "2 of 2 can start";
    machine.until("holdfast-hub doctor", sound).await?;
    let bypass = r#"kubectl run bypass -l k8s-app=kube-proxy --image holdfast.local/busybox:1 --overrides '{"spec":{"nodeName":"machine"}}'"#;
    (cluster, CLOUD).run(bypass).await?;
    machine
        .until("holdfast-hub doctor", "does not read through the hub")
        .await?;
    machine.refused("holdfast-hub doctor", "No: mend").await?;
    machine
        .until("holdfast-hub status --json", r#""servesPods": true"#)
        .await?;
    (cluster, CLOUD)
        .run("kubectl delete pod bypass --grace-period 1")
        .await?;
    let verdict = machine.until("holdfast-hub doctor", sound).await?;
    ensure!(!verdict.contains("MISSING"), "{verdict}");
    machine
        .until("holdfast-hub cache pods", "default/till")
        .await?;
    machine
        .until("holdfast-hub cache persistentvolumes", "disk")
        .await?;
    machine
        .until(
            "holdfast-hub cache configmap default/prices",
            r#""tea": "3""#,
        )
        .await?;
    let pod = machine.run("holdfast-hub cache Pod default/till").await?;
    for field in [
        "secretKeyRef",
        "serviceAccountToken",
        "\"configMap\"",
        "IfNotPresent",
        "podIP",
    ] {
        ensure!(pod.contains(field), "{field} is not in {pod}");
    }
    let secret = machine
        .run("holdfast-hub cache secrets default/till")
        .await?;
    ensure!(secret.contains(r#""password": "(withheld)""#), "{secret}");
    let printed = secret
        + &machine
            .run("holdfast-hub cache --json; journalctl -u holdfast-hub")
            .await?;
    // The second is the first in base64, and the third starts every token.
    ensure!(
        !["hunter2", "aHVudGVyMg", "eyJ"]
            .iter()
            .any(|secret| printed.contains(secret)),
        "{printed}"
    );
    let as_nobody = "setpriv --reuid 65534 holdfast-hub";
    machine.run(&format!("{as_nobody} status")).await?;
    machine
        .refused(&format!("{as_nobody} cache"), "sudo")
        .await?;
    machine
        .refused(&format!("{as_nobody} uninstall"), "sudo")
        .await
        .map(drop)
}

async fn restarts_go_unnoticed(cluster: &Cluster, machine: &Machine, upgrade: &str) -> Result<()> {
    let kubelet = machine.run(KUBELET_PID).await?;
    let renewals = Cell::new(0);
    let disturb = async {
        for script in [
            "systemctl restart holdfast-hub",
            upgrade,
            STOP_MID_REQUEST,
            "systemctl kill --signal KILL holdfast-hub",
        ] {
            renewed(&renewals).await?;
            let hub = machine
                .run("systemctl show --value --property MainPID holdfast-hub")
                .await?;
            machine.run(script).await?;
            machine
                .until(
                    &format!("test -e /proc/{} || echo gone", hub.trim()),
                    "gone",
                )
                .await?;
            machine.run("holdfast-hub status").await?;
        }
        renewed(&renewals).await
    };
    tokio::select! {
        outcome = disturb => outcome?,
        outcome = knock(cluster) => outcome?,
        outcome = count_own_renewals(cluster, &renewals) => outcome?,
    }
    assert_eq!(machine.run(KUBELET_PID).await?, kubelet);
    Ok(())
}

async fn renewed(renewals: &Cell<u32>) -> Result<()> {
    let so_far = renewals.get();
    let grown = || std::future::ready(Ok((renewals.get() > so_far).then_some(())));
    holdfast_testbed::wait::until("the kubelet's next renewal", crate::WAIT_TIMEOUT, grown).await
}

/// Ends only if a listener refuses.
async fn knock(cluster: &Cluster) -> Result<()> {
    let local = [KUBELET_PORT, ADMIN_PORT, PEER_PORT].map(|port| ([127, 0, 0, 1], port));
    loop {
        for address in local.into_iter().chain([([169, 254, 2, 1], PODS_PORT)]) {
            cluster.connect(NODE, address.into()).await?;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Ends only if the lease runs out, or someone else has to renew it.
async fn count_own_renewals(cluster: &Cluster, renewals: &Cell<u32>) -> Result<()> {
    let leases = Api::<Lease>::namespaced(cluster.client().await?, LEASE_NAMESPACE);
    let own = watcher::Config::default().fields(&format!("metadata.name={NODE}"));
    let mut changes = std::pin::pin!(watcher(leases, own).applied_objects());
    let mut previous = None;
    loop {
        let lease = changes.try_next().await?.context("the watch ended")?;
        ensure!(!lease.annotations().contains_key(DELEGATED_BY), "{lease:?}");
        let renewed = lease
            .spec
            .and_then(|spec| spec.renew_time)
            .context("no renewTime")?
            .0;
        let gap = renewed.duration_since(previous.replace(renewed).unwrap_or(renewed));
        ensure!(
            gap.unsigned_abs() < cluster.timings().lease_duration(),
            "the lease ran out: {gap:#}"
        );
        renewals.set(renewals.get() + 1);
    }
}

/// The same restart moves the admin port, so the old socket must be given up.
async fn a_hung_hub_is_replaced(machine: &Machine) -> Result<()> {
    let setup = r#"
        mkdir /run/systemd/system/holdfast-hub.service.d
        printf '[Service]\nWatchdogSec=4s\nEnvironment=HOLDFAST_LOG_FORMAT=json\n' >/run/systemd/system/holdfast-hub.service.d/test.conf
        echo 'listen: {admin: "0.0.0.0:10267"}' >>/etc/holdfast/hub.yaml
        systemctl daemon-reload
        systemctl restart holdfast-hub || true"#;
    machine.run(setup).await?;
    machine
        .until("ss -Hltn sport = :10267", "0.0.0.0:10267")
        .await?;
    machine
        .until(
            "systemctl show --property SubState holdfast-hub",
            "=running",
        )
        .await?;
    let journal = "journalctl --output cat --unit holdfast-hub";
    machine
        .until(journal, r#""level":"INFO","message":"the hub has started""#)
        .await?;
    ensure!(!machine.run(journal).await?.contains("Watchdog timeout"));
    machine
        .run("systemctl kill --signal STOP holdfast-hub")
        .await?;
    machine.until(journal, "Watchdog timeout").await?;
    machine
        .until("holdfast-hub status", "renews its lease")
        .await
        .map(drop)
}

async fn the_kubelet_works(cluster: &Cluster, pod: &str) -> Result<()> {
    let overrides = format!(r#"{{"spec": {{"nodeName": "{NODE}"}}}}"#);
    let cloud = (cluster, CLOUD);
    cloud
        .run(&format!(
            "kubectl run {pod} --image holdfast.local/busybox:1 --overrides '{overrides}'"
        ))
        .await?;
    cloud
        .until(&format!("kubectl get pod {pod}"), "Running")
        .await
        .map(drop)
}
