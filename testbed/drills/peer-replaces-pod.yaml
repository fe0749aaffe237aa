version: 1
summary: A pod on a peer is replaced; the cut-off node learns of the new one and keeps the Service
topology:
  nodes: 2
  real: [edge-1, edge-2]
workload:
  manifests:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: shop}
      spec:
        selector: {matchLabels: {app: shop}}
        minReadySeconds: 3
        template:
          metadata: {labels: {app: shop}}
          spec:
            nodeName: edge-2
            terminationGracePeriodSeconds: 3
            containers:
              - {name: shop, image: "holdfast.local/busybox:1", command: [httpd, -f], ports: [{name: http, containerPort: 80}]}
    - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {app: shop}, ports: [{port: 80, targetPort: http}]}}
steps:
  - cut edge-1
  - await edge-1 is delegated
  - run on cloud kubectl -n $NAMESPACE rollout restart deployment shop
  - run on cloud kubectl -n $NAMESPACE rollout status deployment shop --timeout 60s
  - await on cloud test "$(kubectl -n $NAMESPACE get pods -l app=shop -o name | wc -l)" = 1
  - run on edge-1 curl -s 127.0.0.1:10267/status | grep '"added"'
  - wait 5s

  # The hub asks again after a restart.
  - restart the hub on edge-1
  - wait 10s
  - heal edge-1
  - await all are clean
expect:
  - the service shop answers from edge-1 with no gap over 5s
  - the pods on edge-1 are kept
