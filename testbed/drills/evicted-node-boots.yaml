version: 1
summary: A lost node boots with no uplink; a peer tells it that its pod was evicted, and it stops the pod
topology:
  nodes: 2
  real: [edge-1, edge-2]
  kubeadm: true
workload:
  manifests:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: job}
      spec:
        selector: {matchLabels: {app: job}}
        template:
          metadata: {labels: {app: job}}
          spec:
            terminationGracePeriodSeconds: 1
            affinity:
              nodeAffinity:
                preferredDuringSchedulingIgnoredDuringExecution:
                  - {weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [edge-1]}]}}
            containers: [{name: job, image: "holdfast.local/busybox:1", command: [httpd, -f]}]
    - {apiVersion: v1, kind: Service, metadata: {name: job}, spec: {selector: {app: job}, ports: [{port: 80}]}}
    - apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent}
      spec:
        selector: {matchLabels: {app: agent}}
        template:
          metadata: {labels: {app: agent}}
          spec:
            containers: [{name: agent, image: "holdfast.local/busybox:1", command: [httpd, -f]}]
steps:
  - await on edge-1 in-container job true
  - await on edge-1 in-container agent true
  - wait 5s
  - cut edge-1
  - power off edge-1
  - await on edge-2 in-container job true
  - await on cloud kubectl get nodepool site-1 -o jsonpath={.status.evictions.statement} | grep edge-1

  - power on edge-1
  - await on edge-1 in-container agent true
  - wait 10s
  - run on edge-1 ! in-container job true
  - await on edge-1 in-container agent sh -c "timeout 2 wget -O- job 2>&1 | grep 404"

  # It remembers, with nobody to ask.
  - split edge-1 from the lan
  - reboot edge-1
  - await on edge-1 in-container agent true
  - wait 10s
  - run on edge-1 ! in-container job true

  - rejoin the lan
  - heal edge-1
  - await all are clean
  - await on cloud test -z "$(kubectl get nodepool site-1 -o jsonpath={.status.evictions})"
expect:
  - the pods on edge-2 are kept
