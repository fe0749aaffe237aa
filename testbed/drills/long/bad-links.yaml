version: 1
summary: Real kubelets behind dropped packets, a broken balancer and a thin link; none is found lost
topology:
  nodes: 5
  real: [edge-1, edge-2, edge-3]
steps:
  - run on edge-1, edge-2 kubectl get node $NODE -o name
  - limit edge-1 to packets of 1400 bytes
  - run on cloud kubectl annotate node edge-1 filler=$(head -c 3000 /dev/urandom | base64 -w0)
  - answer edge-2 with 503
  - limit edge-3 to 64kbit/s
  - answer edge-4 with 429
  - run on cloud head -c 750000 /dev/urandom | base64 -w0 >/run/large;
    kubectl -n $NAMESPACE create configmap large --from-file=/run/large
  - >-
    run on cloud kubectl -n $NAMESPACE run reader --image=holdfast.local/busybox:1 --overrides='{"spec":
    {"nodeName": "edge-3", "volumes": [{"name": "large", "configMap": {"name": "large"}}],
    "containers": [{"name": "reader", "image": "holdfast.local/busybox:1",
    "volumeMounts": [{"name": "large", "mountPath": "/large"}]}]}}'
  - await edge-1, edge-2, edge-4 are delegated
  - run on edge-1 holdfast-hub status | grep 'Uplink *down .*drops large packets.* since'
  - run on edge-2 holdfast-hub status | grep 'Uplink *down .*answers 503.* since'
  - run on edge-1, edge-2 timeout 5 kubectl get node $NODE -o name
  - wait 3 graces
  - await on cloud kubectl -n $NAMESPACE get pod reader | grep -q Running
  - await edge-1, edge-2, edge-4 are delegated
  - report on cloud kubectl -n $NAMESPACE get pod reader --no-headers
  - heal all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - edge-3, edge-5 stay ready
targets:
  - the lease of all is renewed every 20s
