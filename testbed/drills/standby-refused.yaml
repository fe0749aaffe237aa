version: 1
summary: Each Deployment that can have no spare gets an Event that says why, and its pool shows the lack
topology:
  nodes: 2
workload:
  manifests:
    - apiVersion: v1
      kind: PersistentVolume
      metadata: {name: disk}
      spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /var/lib/disk}}
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: disk}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: stateful, annotations: {holdfast.dev/standby: "1"}}
      spec:
        selector: {matchLabels: {app: stateful}}
        template:
          metadata: {labels: {app: stateful}}
          spec:
            volumes: [{name: disk, persistentVolumeClaim: {claimName: disk}}]
            containers: [{name: main, image: "holdfast.local/busybox:1"}]
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: pinned, annotations: {holdfast.dev/standby: "1"}}
      spec:
        selector: {matchLabels: {app: pinned}}
        template:
          metadata: {labels: {app: pinned}}
          spec:
            nodeSelector: {kubernetes.io/hostname: edge-1}
            containers: [{name: main, image: "holdfast.local/busybox:1"}]
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: wordy, annotations: {holdfast.dev/standby: "one"}}
      spec:
        selector: {matchLabels: {app: wordy}}
        template:
          metadata: {labels: {app: wordy}}
          spec:
            containers: [{name: main, image: "holdfast.local/busybox:1"}]
steps:
  - await on cloud kubectl -n $NAMESPACE events --for deployment/stateful | grep 'NoSpare.*claim disk is ReadWriteOnce'
  - await on cloud kubectl -n $NAMESPACE events --for deployment/pinned | grep 'NoSpare.*no other node fits'
  - await on cloud kubectl -n $NAMESPACE events --for deployment/wordy | grep 'NoSpare.*must be a whole number'
  - await on cloud kubectl get nodepool site-1 | grep -w 0/3
  - await on cloud curl -s 127.0.0.1:8080/metrics | grep -x 'holdfast_ctrl_spares_missing{pool="site-1"} 3'
expect:
  - the pods on all are never evicted
