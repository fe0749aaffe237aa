version: 1
summary: After a reboot in the dark, the oldest and the newest kubectl show the site as it is, and reach into its pods
topology:
  nodes: 3
  real: [edge-1, edge-2]
  kubeadm: true
  patches:
    kubeletConfig: {containerLogMaxSize: 32Ki, containerLogMonitorInterval: 3s}
workload:
  manifests:
    - {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hush-secret}}
    - apiVersion: v1
      kind: Pod
      metadata: {name: till, labels: {app: till}}
      spec: &till
        nodeName: edge-1
        terminationGracePeriodSeconds: 1
        volumes: [{name: data, emptyDir: {}}]
        containers:
          - name: till
            image: holdfast.local/busybox:1
            env: [{name: PIN, value: hush-pin}, {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}]
            volumeMounts: [{name: data, mountPath: /data}]
            terminationMessagePolicy: FallbackToLogsOnError
            command: [sh, -c]
            args:
              - >-
                echo opened >/data/index.html; httpd -h /data; seq 5;
                while [ ! -e /data/jam ]; do sleep 0.2; done; echo hush-paper jam; exit 3
    - {apiVersion: v1, kind: Pod, metadata: {name: scale}, spec: {<<: *till, nodeName: edge-2}}
    - {apiVersion: v1, kind: Service, metadata: {name: till}, spec: {selector: {app: till}, ports: [{port: 80}]}}
steps:
  - |
    run on edge-1,edge-2 cat >/usr/bin/site <<EOF
    #!/bin/sh
    exec \${KUBECTL:-kubectl} --kubeconfig /var/lib/holdfast/site.kubeconfig -n $NAMESPACE "\$@"
    EOF
    cat >/usr/bin/refused <<'EOF'
    #!/bin/sh
    words=$1; shift; said=$("$@" 2>&1) && exit 1; echo "$said"; echo "$said" | grep -q "$words"
    EOF
    chmod +x /usr/bin/site /usr/bin/refused
  - run on edge-1 test "$(stat -c %U:%a /var/lib/holdfast/site.kubeconfig)" = root:600
  - run on edge-1 kubectl-oldest version --client | grep v1.31
  - await on edge-1 site get pod till scale --no-headers | grep -c '1/1 *Running' | grep -x 2

  # Online, the tables are the API server's own. Ages move, and DNS is routed to the site's own.
  - |
    await on edge-1 testbed=$(dirname $(dirname $(command -v kubectl-oldest))); server=$(awk '/server:/ {print $2}' /etc/kubernetes/kubelet.conf)
    cloud() { kubectl --kubeconfig $testbed/pki/admin.kubeconfig --server $server "$@"; }
    ageless() { sed -E 's/\b([0-9]+[smhd])+\b/AGE/g; s/ +/ /g'; }
    for what in pods nodes services 'endpointslices -l k8s-app!=kube-dns'; do
      cloud get $what -A -o wide --show-labels | ageless >/run/expected
      for KUBECTL in kubectl kubectl-oldest; do
        export KUBECTL; site get $what -A -o wide --show-labels | ageless | diff /run/expected -
      done
    done

  - cut all
  - await all are held
  - reboot edge-1
  - await on edge-1 site get pod till | grep '1/1 *Running *1 '
  - await on edge-1 site get nodes --no-headers | grep -c ' Ready' | grep -x 3

  # Logs, exec, cp and port-forward, on a pod of this node, and with `pool` on a peer's.
  - &sessions |
    run on edge-1 pod=$(cat /run/pod 2>/dev/null || echo till); set -x
    for KUBECTL in kubectl kubectl-oldest; do export KUBECTL
      test "$(site logs $pod | head -5 | xargs)" = '1 2 3 4 5'
      site exec $pod -- sh -c 'seq 7 9 >/proc/1/fd/1'
      test "$(site logs $pod --tail 2 | xargs)" = '8 9'
      sleep 3; site exec $pod -- sh -c 'echo fresh >/proc/1/fd/1'
      test "$(site logs $pod --since 2s)" = fresh
      site logs $pod --timestamps --tail 1 | grep -E '^20[0-9T:-]+\.[0-9]{9}Z fresh$'
      test "$(echo hush-input | site exec -i $pod -- cat)" = hush-input
      code=0; site exec $pod -- sh -c 'exit 7' hush-argument || code=$?; test $code = 7
      (sleep 2; echo 'tty; exit') | script -qec "site exec -it $pod -- sh" /dev/null | grep /dev/pts/
      head -c 5000000 /dev/urandom >/run/sent
      site cp /run/sent $pod:/data/copy; site cp $pod:/data/copy /run/back; cmp /run/sent /run/back
      site port-forward $pod 18080:80 & forwarding=$!
      curl -sf --retry 10 --retry-connrefused --retry-delay 1 127.0.0.1:18080 | grep -x opened
      kill $forwarding; wait $forwarding || true
    done
  # A log is followed through its rotations.
  - |
    run on edge-1 site logs -f --tail 0 till >/run/followed & following=$!; sleep 2
    site exec till -- sh -c 'for n in 0 1 2 3; do seq ${n}001 ${n}999; sleep 2; done >/proc/1/fd/1'
    sleep 2; kill $following; ls /var/log/pods/*_till_*/till/*.log.*
    for n in 0 1 2 3; do seq ${n}001 ${n}999; done | cmp - /run/followed

  # Writes are refused, and Secrets are not served.
  - |
    run on edge-1 for KUBECTL in kubectl kubectl-oldest; do export KUBECTL
      refused "holdfast-hub restart -n $NAMESPACE till" site delete pod till
      refused read-only site label pod till a=b
      site cordon edge-2 2>&1 | grep read-only
      refused read-only site run other --image other
      refused read-only site scale deployment workload --replicas 0
      refused 'serves only' site get secret login
      echo '{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "other"}}' | refused read-only site apply -f -
    done

  # By default a peer's pod is only listed.
  - run on edge-1 site get pod scale -o wide | grep 'Running.*edge-2'
  - run on edge-1 refused spec.siteAccess site logs scale; refused spec.siteAccess site exec scale -- true
  - run on edge-1 refused spec.siteAccess timeout 20 site port-forward scale 18080:80; refused spec.siteAccess holdfast-hub restart -n $NAMESPACE scale

  # Pods begin to crash in the dark, and a static pod is added.
  - run on edge-1 site get pods --watch >/run/watched 2>&1 </dev/null & sleep 1
  - run on edge-1 site exec till -- touch /data/jam
  - run on edge-2 site exec scale -- touch /data/jam
  - >-
    run on edge-2 echo '{apiVersion: v1, kind: Pod, metadata: {name: printer, namespace: '$NAMESPACE'}, spec: {terminationGracePeriodSeconds: 1,
    containers: [{name: printer, image: holdfast.local/busybox:1, command: [sh, -c, "echo warm; sleep 9999"]}]}}' | sed 's/^/---\n/' >/etc/kubernetes/manifests/printer.yaml
  - await on edge-1 grep -E '^till +0/1 +CrashLoopBackOff +[2-9]' /run/watched && grep -E '^scale +0/1 +CrashLoopBackOff' /run/watched
  - await on edge-1 site get pods --field-selector spec.nodeName=edge-2 | grep 'printer-edge-2 *1/1 *Running'
  - run on edge-2 site logs printer-edge-2 | grep -x warm
  - |
    await on edge-1 for KUBECTL in kubectl kubectl-oldest; do export KUBECTL
      site describe pod till | grep 'Warning *BackOff'
      site describe pod scale | grep 'Warning *BackOff'
      site logs --previous till | grep 'paper jam'
      site get pods -l app=till -o yaml | grep hush-pin
      site get events --field-selector reason=BackOff | grep pod/scale
      site describe node edge-2 | grep "$NAMESPACE *scale"
      site describe service till | grep Endpoints
      site describe endpointslices | grep 'Ready: *false'
    done
  - run on edge-1 site get pod scale -o json >/run/seen; site get events -o json --field-selector involvedObject.name=scale >>/run/seen; ! grep hush /run/seen
  - await on edge-1 holdfast-hub status | grep "$NAMESPACE/scale *edge-2 *0/1"; holdfast-hub doctor | grep "warning.*$NAMESPACE/till"
  - |
    run on edge-1 cd /run; holdfast-hub support-bundle --output bundle.tar.gz; tar -xzf bundle.tar.gz; cd holdfast-support
    grep -q till status.txt; grep -q uplinkProblem status.json; grep -q survive doctor.txt; grep -q 'site access.*SiteExec' hub.log
    ! grep -E 'hush|PRIVATE KEY|eyJ' *

  # A restart ends the back-off, and the pod keeps its address.
  - |
    run on edge-1 address() { site get pod till -o jsonpath={.status.podIP}; }; before=$(address)
    rm /var/lib/kubelet/pods/$(site get pod till -o jsonpath={.metadata.uid})/volumes/*empty-dir/data/jam
    holdfast-hub restart -n $NAMESPACE till; site wait --for condition=Ready pod/till; test $(address) = $before
    started() { site exec till -- cut -d' ' -f22 /proc/1/stat; }; first=$(started)
    holdfast-hub restart -n $NAMESPACE till; test $(started) != $first
  - run on edge-2 rm /etc/kubernetes/manifests/printer.yaml /var/lib/kubelet/pods/*/volumes/*empty-dir/data/jam

  # A peer that hangs or is dead takes nothing else with it.
  - freeze the hub on edge-3
  - run on edge-1 site get pods -o wide >/run/seen 2>&1; grep 'Warning.*edge-3' /run/seen; grep 'workload.*edge-3' /run/seen; grep 'till.*Running' /run/seen
  - thaw the hub on edge-3
  - power off edge-3
  - await on edge-1 site get nodes | grep 'edge-3 *NotReady'; site get pods -o wide | grep 'Unknown.*edge-3'
  # With nothing in memory, the dead node's pod is known by its endpoint.
  - restart the hub on edge-1
  - await on edge-1 site get nodes | grep 'edge-3 *NotReady'; site get pods -o wide | grep 'workload.*Unknown.*edge-3'
  - power on edge-3
  - await on edge-1 refused NotFound site get pod printer-edge-2

  # The cloud hears of each session, and opens the pool.
  - configure site-1 with siteAccess=pool
  - heal all
  - await all are clean
  - |
    await on cloud kubectl -n $NAMESPACE get events >/run/events
    grep -c 'SitePortForward.*pod/till.*root on edge-1' /run/events | grep -x 2
    grep -c 'SiteRestart.*pod/till' /run/events | grep -x 2
    grep 'SiteExec.*pod/scale.*root on edge-2 ran "touch"' /run/events; ! grep hush-argument /run/events
  - await on edge-1 site get pod scale -o yaml | grep hush-pin
  - cut all
  - await all are held
  - restart the hub on edge-2
  - await on edge-1 holdfast-hub restart -n $NAMESPACE scale; echo scale >/run/pod
  - *sessions

  # `none` also ends a session that is open.
  - run on edge-1 (site exec scale -- sleep 9999 || true; touch /run/ended) >/dev/null 2>&1 </dev/null & sleep 3; test ! -e /run/ended
  - configure site-1 with siteAccess=none
  - heal edge-2
  - await on edge-1 test -e /run/ended; refused 'siteAccess is none' site get pod scale
  - run on edge-2 refused 'siteAccess is none' site get pods; refused 'siteAccess is none' holdfast-hub restart -n $NAMESPACE scale
expect:
  - the pods on edge-1,edge-2 are never evicted
