version: 1
summary: A lost node is fenced, which frees its StatefulSet's pod, and is unfenced when it is back; a held node never is
topology:
  nodes: 3
workload:
  manifests:
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        replicas: 3
        selector: {matchLabels: {app: db}}
        template:
          metadata: {labels: {app: db}}
          spec:
            topologySpreadConstraints:
              - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: db}}}
            terminationGracePeriodSeconds: 1
            containers: [{name: main, image: "holdfast.local/busybox:1"}]
steps:
  - configure site-1 with fenceAfter=8s
  - run on cloud kubectl -n $NAMESPACE rollout status statefulset db --timeout 30s
  - cut edge-2
  - power off edge-3
  - await on cloud kubectl events --for node/edge-3 | grep NodeFenced
  - await on cloud kubectl -n $NAMESPACE get pods -l app=db -o wide | grep -c 'Running.*edge-1' | grep -x 2
  - run on cloud ! kubectl get node edge-2 -o yaml | grep out-of-service
  - power on edge-3
  - await on cloud kubectl events --for node/edge-3 | grep NodeUnfenced
  - await edge-3 is clean
expect:
  - the pods on edge-1, edge-2 are kept
