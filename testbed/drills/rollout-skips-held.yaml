version: 1
summary: A DaemonSet rolls out around three held nodes, stops at a failing pod, and catches up when they return
topology:
  nodes: 6
  pools: {site-1: [edge-1, edge-2, edge-3], site-2: [edge-4, edge-5, edge-6]}
workload:
  manifests:
    - apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent, annotations: {holdfast.dev/rollout: skip-held}}
      spec:
        selector: {matchLabels: {app: agent}}
        template:
          metadata: {labels: {app: agent}}
          spec:
            terminationGracePeriodSeconds: 1
            containers: [{name: main, image: "holdfast.local/busybox:1"}]
steps:
  - await on cloud kubectl -n $NAMESPACE get daemonset agent -o yaml | grep 'type. OnDelete'
  - cut site-2
  - await site-2 are held

  # A pod that never turns ready uses up maxUnavailable.
  - >-
    run on cloud kubectl -n $NAMESPACE patch daemonset agent -p '{"spec": {"template": {"spec":
    {"readinessGates": [{"conditionType": "example.com/never"}], "containers": [{"name": "main", "image": "bad"}]}}}}'
  - await on cloud kubectl -n $NAMESPACE get pods -l app=agent --no-headers -o custom-columns=:spec.nodeName,:spec.containers[0].image,:metadata.deletionTimestamp | grep bad
  - wait 6s
  - run on cloud kubectl -n $NAMESPACE get pods -l app=agent --no-headers -o custom-columns=:spec.nodeName,:spec.containers[0].image,:metadata.deletionTimestamp | grep -c 'busybox.*<none>' | grep -x 5

  - >-
    run on cloud kubectl -n $NAMESPACE patch daemonset agent -p '{"spec": {"template": {"spec":
    {"readinessGates": null, "containers": [{"name": "main", "image": "good"}]}}}}'
  - await on cloud kubectl -n $NAMESPACE get pods -l app=agent --no-headers -o custom-columns=:spec.nodeName,:spec.containers[0].image,:metadata.deletionTimestamp | grep -c 'edge-[123] *good' | grep -x 3
  - run on cloud kubectl -n $NAMESPACE get pods -l app=agent --no-headers -o custom-columns=:spec.nodeName,:spec.containers[0].image,:metadata.deletionTimestamp | grep -c 'edge-[456].*busybox.*<none>' | grep -x 3
  - check the pods on site-2 are kept
  - heal all
  - await on cloud kubectl -n $NAMESPACE get pods -l app=agent --no-headers -o custom-columns=:spec.nodeName,:spec.containers[0].image,:metadata.deletionTimestamp | grep -c good | grep -x 6
  - run on cloud kubectl -n $NAMESPACE annotate daemonset agent holdfast.dev/rollout-
  - await on cloud kubectl -n $NAMESPACE get daemonset agent -o yaml | grep 'type. RollingUpdate'
  - run on cloud ! kubectl -n $NAMESPACE get daemonset agent -o yaml | grep original-strategy
expect:
  - the endpoints on all are kept
