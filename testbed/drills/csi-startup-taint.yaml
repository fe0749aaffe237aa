version: 1
summary: A real node joins tainted, and takes a pod with a volume only once its CSI driver runs
topology:
  nodes: 1
  newcomers:
    kubeletConfig:
      registerWithTaints:
        - {key: disk.example.com/agent-not-ready, effect: NoExecute}
workload:
  manifests:
    - apiVersion: storage.k8s.io/v1
      kind: CSIDriver
      metadata: {name: disk.example.com}
      spec: {attachRequired: false, volumeLifecycleModes: [Ephemeral]}
    - apiVersion: v1
      kind: Pod
      metadata: {name: writer}
      spec:
        nodeSelector: {kubernetes.io/hostname: edge-2}
        # The reboot makes the node NotReady for longer than the compressed toleration.
        tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}]
        containers:
          - name: writer
            image: holdfast.local/busybox:1
            volumeMounts: [{name: disk, mountPath: /disk}]
        volumes: [{name: disk, csi: {driver: disk.example.com}}]
steps:
  - add edge-2 to site-1
  - await on cloud kubectl describe node edge-2 | grep 'CSIDriversReady.*has not registered'
  - run on cloud kubectl get node edge-2 -o yaml | grep 'key. disk.example.com/agent-not-ready'
  - run on cloud kubectl -n $NAMESPACE get pod writer -o wide | grep 'Pending.*<none> *<none> *<none> *<none>'

  - run on edge-2 setsid -f holdfast-testbed csi-plugin --driver disk.example.com --volume-limit 8 >/run/csi.log 2>&1
  - await on edge-2 in-container writer grep disk.example.com /disk/driver
  - await on cloud kubectl wait node edge-2 --for condition=CSIDriversReady --timeout 0
  - run on cloud kubectl get csinode edge-2 -o yaml | grep 'count. 8'

  # After a reboot the CSINode still lists the driver, which is not running.
  - power off edge-2
  - run on cloud kubectl taint node edge-2 disk.example.com/agent-not-ready:NoSchedule
  - power on edge-2
  - await on cloud kubectl describe node edge-2 | grep 'CSIDriversReady.*is not running'
  - run on cloud kubectl get node edge-2 -o yaml | grep 'key. disk.example.com/agent-not-ready'
  - run on edge-2 setsid -f holdfast-testbed csi-plugin --driver disk.example.com --volume-limit 8 >/run/csi.log 2>&1
  - await on cloud test -z "$(kubectl get node edge-2 -o jsonpath={.spec.taints})"
  - await on edge-2 in-container writer grep disk.example.com /disk/driver
expect:
  - edge-1 stays ready
  - the pods on edge-1 are kept
