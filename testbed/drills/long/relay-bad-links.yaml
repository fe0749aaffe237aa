version: 1
summary: Real kubelets behind links that drop packets, answer 503 or flap stay Ready through one peer's thin link
topology:
  nodes: 4
  real: [edge-1, edge-2, edge-3]
steps:
  - configure site-1 with relay=true
  - await on all test -e $(dirname $KUBECONFIG)/sharing
  - limit edge-1 to packets of 1400 bytes
  - run on cloud kubectl annotate node edge-1 filler=$(head -c 3000 /dev/urandom | base64 -w0)
  - answer edge-2 with 503
  - cut edge-3
  - await on cloud kubectl get nodepool site-1 | grep 'edge-1, edge-2, edge-3 via edge-4'
  - slow edge-4 to 600ms with 2% loss
  - limit edge-4 to 128kbit/s
  - run on cloud head -c 750000 /dev/urandom | base64 -w0 >/run/large;
    kubectl -n $NAMESPACE create configmap large --from-file=/run/large
  - >-
    run on cloud kubectl -n $NAMESPACE run reader --image=holdfast.local/busybox:1 --overrides='{"spec":
    {"nodeName": "edge-3", "volumes": [{"name": "large", "configMap": {"name": "large"}}],
    "containers": [{"name": "reader", "image": "holdfast.local/busybox:1",
    "volumeMounts": [{"name": "large", "mountPath": "/large"}]}]}}'
  - flap edge-2 8 times with 5s down and 2s up
  - await on cloud kubectl -n $NAMESPACE get pod reader | grep -q Running
  - heal all
  - await on cloud kubectl get nodepool site-1 -o 'jsonpath=<{.status.relayed}>' | grep -x '<>'
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - all stay ready
targets:
  - the lease of all is renewed every 20s
