version: 1
summary: A dark site routes around a dead node and an unready pod; with siteRouting off it does not
topology:
  nodes: 3
  real: [edge-1, edge-2, edge-3]
  kubeadm: true
workload:
  manifests:
    - apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: shop}
      spec:
        selector: {matchLabels: {app: shop}}
        template:
          metadata: {labels: {app: shop}}
          spec:
            containers:
              - name: shop
                image: holdfast.local/busybox:1
                env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
                command: [sh, -c, "echo $NODE >/tmp/index.html; exec httpd -f -h /tmp"]
                readinessProbe: {httpGet: {port: 80}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 1}
    - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {app: shop}, ports: [{port: 80}]}}
    - {apiVersion: v1, kind: Service, metadata: {name: each-shop}, spec: {selector: {app: shop}, clusterIP: None}}
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: till}
      data:
        # Five calls a second, each logged with when it began and who answered.
        call: |
          while sleep 0.2; do
            read -r now _ </proc/uptime
            echo "$now $(timeout 2 wget -qO- shop 2>/dev/null || echo failed)" >>/tmp/calls &
          done
        # Who answered the last 40 calls, which are all from after the last `: >/tmp/calls`.
        answered-by: |
          test "$(wc -l </tmp/calls)" -ge 40 || exit 1
          test "$(tail -n 40 /tmp/calls | cut -d' ' -f2 | sort -u | xargs)" = "$*"
        failures: |
          sort -n /tmp/calls | awk -v what="$1" '$2 == "failed" { if (!n++) first = $1; last = $1 }
            END { printf "%s: %d of %d calls failed, over %.1f s\n", what, n, NR, last - first }'
        in-dns: |
          test "$(nslookup -type=a "each-shop.$NAMESPACE.svc.cluster.local" | grep -c '^Name:')" = "$1"
    - apiVersion: v1
      kind: Pod
      metadata: {name: till}
      spec:
        nodeName: edge-1
        containers:
          - name: till
            image: holdfast.local/busybox:1
            command: [sh, /till/call]
            env: [{name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
            volumeMounts: [{name: till, mountPath: /till}]
        volumes: [{name: till, configMap: {name: till}}]
steps:
  - await on edge-1 in-container till sh /till/answered-by edge-1 edge-2 edge-3
  - cut all
  - await all are held

  - run on edge-1 in-container till truncate -s 0 /tmp/calls
  - power off edge-3
  - await on edge-1 in-container till sh /till/answered-by edge-1 edge-2
  - report on edge-1 in-container till sh /till/failures "a node dies"
  - await on edge-1 in-container till sh /till/in-dns 2

  - run on edge-1 in-container till truncate -s 0 /tmp/calls
  - run on edge-2 in-container shop mv /tmp/index.html /tmp/closed
  - await on edge-1 in-container till sh /till/answered-by edge-1
  - report on edge-1 in-container till sh /till/failures "a pod fails its probe"
  - await on edge-1 in-container till sh /till/in-dns 1

  # The pod recovers, and the node's pod comes back at a new address.
  - run on edge-1 in-container till truncate -s 0 /tmp/calls
  - run on edge-2 in-container shop mv /tmp/closed /tmp/index.html
  - power on edge-3
  - await on edge-1 in-container till sh /till/answered-by edge-1 edge-2 edge-3
  - report on edge-1 in-container till sh /till/failures "both return"

  - configure site-1 with siteRouting=false
  - heal all
  - await all are clean
  - await on edge-1 in-container till sh /till/answered-by edge-1 edge-2 edge-3

  # Without the feature, calls fail for as long as the node is dead.
  - cut all
  - await all are held
  - run on edge-1 in-container till truncate -s 0 /tmp/calls
  - power off edge-3
  - wait 25s
  - await on edge-1 in-container till sh /till/answered-by edge-1 edge-2 failed
  - report on edge-1 in-container till sh /till/failures "with siteRouting off, a node dies and the drill stops waiting"
expect:
  - the pods on all are never evicted
  - the service shop answers from edge-1 with no gap over 20s
