version: 1
summary: A node shuts down in good order with its uplink, and boots without; its pods and its CSI driver come back
topology:
  nodes: 1
  real: [edge-1]
  kubeadm: true
  patches:
    kubeletConfig: {shutdownGracePeriod: 10s, shutdownGracePeriodCriticalPods: 4s}
workload:
  tolerationSeconds: 300
  manifests:
    - apiVersion: storage.k8s.io/v1
      kind: CSIDriver
      metadata: {name: disk.example.com}
      spec: {attachRequired: false, volumeLifecycleModes: [Ephemeral]}
    - apiVersion: v1
      kind: Pod
      metadata: {name: writer}
      spec:
        nodeName: edge-1
        terminationGracePeriodSeconds: 1
        tolerations: [{operator: Exists}]
        containers:
          - name: writer
            image: holdfast.local/busybox:1
            volumeMounts: [{name: disk, mountPath: /disk}]
        volumes: [{name: disk, csi: {driver: disk.example.com}}]
steps:
  - run on edge-1 systemd-run --unit csi $(command -v holdfast-testbed) csi-plugin --driver disk.example.com
  - await on edge-1 in-container writer grep disk.example.com /disk/driver
  # The driver goes before the kubelet, as a driver's pod does.
  - run on edge-1 systemctl stop csi; rm -f /var/lib/kubelet/plugins_registry/*
  - await on cloud ! kubectl get csinode edge-1 -o yaml | grep disk.example.com
  - shut down edge-1
  - run on cloud kubectl -n $NAMESPACE get pod writer -o jsonpath='{.status.phase} {.status.containerStatuses[0].ready}' | grep -x 'Running false'

  - cut edge-1
  - power on edge-1
  - await on edge-1 in-container web true
  - run on edge-1 systemd-run --unit csi $(command -v holdfast-testbed) csi-plugin --driver disk.example.com
  - await on edge-1 in-container writer grep disk.example.com /disk/driver
  - await on edge-1 in-container writer timeout 3 wget -SO- workload 2>&1 | grep HTTP/

  - heal edge-1
  - await on cloud kubectl get csinode edge-1 -o yaml | grep disk.example.com
  - await on cloud kubectl get node edge-1 -o jsonpath={.metadata.annotations} | grep disk.example.com
  - await all are clean
  - await the workload is whole
expect:
  - the pods on edge-1 are never evicted
