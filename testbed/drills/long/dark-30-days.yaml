version: 1
summary: A site is dark for 30 days and reboots, by power cut and by clean shutdown; then it rejoins
topology:
  nodes: 2
  real: [edge-1, edge-2]
  kubeadm: true
  patches:
    kubeletConfig: {shutdownGracePeriod: 10s, shutdownGracePeriodCriticalPods: 4s}
workload:
  tolerationSeconds: 300
  manifests:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: shop}
      data:
        colour: red
        # It reads the API once, as it starts.
        serve: |
          kubectl get configmap shop -o jsonpath={.data.colour} >/tmp/colour
          echo "$NODE $(cat /tmp/colour)" >/tmp/index.html
          exec httpd -f -h /tmp
        hear-both: |
          for _ in $(seq 16); do timeout 3 wget -qO- shop; done | sort -u | xargs | grep -x 'edge-1 red edge-2 red'
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: Role
      metadata: {name: reader}
      rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata: {name: reader}
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
      subjects: [{kind: ServiceAccount, name: default}]
    - apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: shop}
      spec:
        selector: {matchLabels: {app: shop}}
        template:
          metadata: {labels: {app: shop}}
          spec:
            terminationGracePeriodSeconds: 1
            containers:
              - name: shop
                image: holdfast.local/kubectl:1
                env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
                command: [sh, -e, /shop/serve]
                readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}
                volumeMounts: [{name: shop, mountPath: /shop}]
            volumes: [{name: shop, configMap: {name: shop}}]
    - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {app: shop}, ports: [{port: 80}]}}
steps:
  - await on all in-container shop sh /shop/hear-both
  - await on all holdfast-hub doctor
  - cut all
  - await all are held

  - power off edge-1
  - shut down edge-2
  - age all by 30d
  - power on all
  - await on all in-container shop sh /shop/hear-both
  - await the leader is among all

  - shut down edge-1
  - power off edge-2
  - power on all
  - await on all in-container shop sh /shop/hear-both
  - await the leader is among all
  - await on all in-container web true
  - run on all in-container shop cat /proc/1/stat | cut -d' ' -f22 >/run/shop-started

  # Thirty days of this must fit a small disk.
  - wait 20s
  - >-
    report on edge-1 logged() { cat /var/log/testbed/* | wc -c; }; before=$(logged); sleep 60;
    daily=$((($(logged) - before) * 1440 / 1000000)); echo "the kubelet, containerd and the hub log $daily MB a day"; test $daily -lt 15

  - heal all
  - await all are clean
  - await the workload is whole
  - await on all in-container shop kubectl auth whoami
  - await on all in-container shop sh /shop/hear-both
  - run on all in-container shop cat /proc/1/stat | cut -d' ' -f22 | cmp - /run/shop-started
  - await site-1 is formed
  - await on all holdfast-hub doctor
expect:
  - the pods on all are never evicted
