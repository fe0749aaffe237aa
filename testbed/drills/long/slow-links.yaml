version: 1
summary: Real kubelets come back and stay Ready at 4 s of delay, and on a thin, lossy link under a download
topology:
  nodes: 3
  real: [edge-1, edge-2]
steps:
  - cut edge-1, edge-2
  - await edge-1, edge-2 are delegated
  - run on cloud head -c 750000 /dev/urandom | base64 -w0 >/run/large;
    kubectl -n $NAMESPACE create configmap large --from-file=/run/large
  - >-
    run on cloud kubectl -n $NAMESPACE run reader --image=holdfast.local/busybox:1 --overrides='{"spec":
    {"nodeName": "edge-2", "volumes": [{"name": "large", "configMap": {"name": "large"}}],
    "containers": [{"name": "reader", "image": "holdfast.local/busybox:1",
    "volumeMounts": [{"name": "large", "mountPath": "/large"}]}]}}'
  - limit edge-2 to 64kbit/s
  - slow edge-2 to 1s with 5% loss
  - slow edge-1 to 4s with 0% loss
  - await all are ready
  - run on cloud kubectl get nodes -o jsonpath='{..conditions[?(@.type=="Ready")].lastTransitionTime}' >/run/ready
  - wait 4 graces
  - await on cloud kubectl -n $NAMESPACE get pod reader | grep -q Running
  - run on cloud kubectl get nodes -o jsonpath='{..conditions[?(@.type=="Ready")].lastTransitionTime}' | cmp - /run/ready
  - report on cloud kubectl -n $NAMESPACE get pod reader --no-headers
  - heal all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
