version: 1
summary: A StatefulSet is restarted while its site is dark; a flicker does not stop its pod
topology:
  nodes: 1
  real: [edge-1]
workload:
  manifests:
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        selector: {matchLabels: {app: db}}
        template:
          metadata: {labels: {app: db}}
          spec:
            terminationGracePeriodSeconds: 1
            containers: [{name: db, image: "holdfast.local/busybox:1", command: [httpd, -f]}]
    - {apiVersion: v1, kind: Service, metadata: {name: db}, spec: {selector: {app: db}, ports: [{port: 80}]}}
steps:
  - run on edge-1 in-container db touch /tmp/first-container
  - cut all
  - await all are held
  - run on cloud kubectl -n $NAMESPACE rollout restart statefulset db
  - await on cloud kubectl -n $NAMESPACE get pod db-0 | grep Terminating

  # The link returns for long enough to carry a heartbeat.
  - heal all
  - await a heartbeat from edge-1
  - wait 2s
  - cut all
  - await on edge-1 curl -s 127.0.0.1:10267/metrics | grep -x 'holdfast_hub_outage_flickers 1'
  - wait 10s
  - run on edge-1 in-container db test -e /tmp/first-container
  - check the service db answers from edge-1 with no gap over 5s

  # Once it holds, the restart goes through.
  - heal all
  - await all are clean
  - await on edge-1 in-container db test ! -e /tmp/first-container
expect:
  - the service workload answers from edge-1 with no gap over 5s
