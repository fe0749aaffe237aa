version: 1
summary: A dark site's hold runs out; flickers stop no pod, even after a reboot, until an operator says so
topology:
  nodes: 1
  real: [edge-1]
workload:
  manifests:
    - {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: first}}
    - apiVersion: v1
      kind: Pod
      metadata: {name: db, labels: {app: db}}
      spec:
        terminationGracePeriodSeconds: 1
        containers:
          - name: db
            image: holdfast.local/busybox:1
            command: [httpd, -f]
            volumeMounts: [{name: login, mountPath: /login}]
        volumes: [{name: login, secret: {secretName: login}}]
    - {apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: 10.96.0.80, selector: {app: db}, ports: [{port: 80}]}}
steps:
  - configure site-1 with maxHold=20s
  - configure site-1 with settle=5m
  - cut all
  - await edge-1 is evicted
  # With the pod goes the node's right to its Secret and its token.
  - run on cloud kubectl -n $NAMESPACE delete pod db --force
  - run on cloud kubectl get node edge-1 -o yaml | grep -o '"since":"[^"]*"' >/run/since

  - heal all
  - await edge-1 is ready
  - wait 10s
  - cut all
  # The outage still counts from its start, so the node is not held anew.
  - await on cloud kubectl get node edge-1 -o yaml | grep lost/hold-expired
  - run on cloud kubectl get node edge-1 -o yaml | grep -Ff /run/since
  - check the service db answers from edge-1 with no gap over 5s
  - check the service workload answers from edge-1 with no gap over 5s

  # The node boots into a flicker, and then once more in the dark.
  - power off edge-1
  - heal all
  - power on edge-1
  - await edge-1 is ready
  - await on edge-1 in-container db cat /login/password | grep -x first
  - cut all
  - reboot edge-1
  - await on edge-1 in-container db cat /login/password | grep -x first
  - await on edge-1 curl -s -m 2 10.96.0.80

  - heal all
  - await edge-1 is ready
  - run on edge-1 holdfast-hub status | grep 'Changes *deferred'
  - run on edge-1 holdfast-hub apply-changes | grep 'changes apply'
  - await on edge-1 in-container db true 2>&1 | grep 'no container named db'
  - configure site-1 with settle=8s
  - await all are clean
  - await the workload is whole
expect:
  # The gaps are the two reboots and the operator's wish.
  - the service workload answers from edge-1 with no gap over 2m
