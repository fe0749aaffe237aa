version: 1
summary: A real node is upgraded while it is cut off, and old and new hubs share a pool under each controller
topology:
  nodes: 4
  release: true
  newcomers:
    kubeletConfig:
      registerWithTaints:
        - {key: holdfast.dev/ip-not-ready, effect: NoSchedule}
    cniConfig:
      ipam: {type: holdfast-ipam, subnet: null}
workload:
  manifests:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: red}}
    - {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: first}}
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: Role
      metadata: {name: reader}
      rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata: {name: reader}
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
      subjects: [{kind: ServiceAccount, name: default}]
    - apiVersion: v1
      kind: Pod
      metadata: {name: till}
      spec:
        nodeSelector: {kubernetes.io/hostname: edge-5}
        containers:
          - name: till
            image: holdfast.local/kubectl:1
            readinessProbe:
              exec: {command: [sh, -c, "! mv /tmp/complaint /tmp/made || { cat /tmp/made; false; }"]}
              periodSeconds: 2
            volumeMounts:
              - {name: settings, mountPath: /settings}
              - {name: login, mountPath: /login}
              - {name: vault, mountPath: /vault}
        volumes:
          - {name: settings, configMap: {name: settings}}
          - {name: login, secret: {secretName: login}}
          - {name: vault, projected: {sources: [{serviceAccountToken: {path: token, audience: vault}}]}}
    - apiVersion: v1
      kind: Pod
      metadata: {name: shop, labels: {app: shop}}
      spec:
        nodeSelector: {kubernetes.io/hostname: edge-5}
        containers:
          - name: shop
            image: holdfast.local/busybox:1
            command: [sh, -c, "ip -4 -o address show eth0 | grep -o 'inet [^ ]*' >/tmp/index.html; exec httpd -f -h /tmp"]
    - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {app: shop}, ports: [{port: 80}]}}
steps:
  # The release fills the disk of edge-5, the real node. Its /var/lib outlasts a reboot.
  - configure site-1 with ipam={"ranges":["10.200.0.0/24"]}
  - add edge-5 to site-1
  - await on edge-5 in-container till timeout 5 wget -qO- shop | grep 'inet 10.200.0' >/var/lib/address
  - await on edge-5 in-container till kubectl get configmap settings -o jsonpath={.data.colour} | grep -x red
  - run on edge-5 in-container till cat /vault/token >/var/lib/vault-token
  - await site-1 is formed
  - cut all
  - await all are held
  # One failed probe makes an event that the kubelet hands over and forgets.
  - run on edge-5 busybox wget -qO- 127.0.0.1:10267/status | grep queuedEvents >/run/queued
  - run on edge-5 in-container till sh -c 'echo made-in-the-dark >/tmp/new; mv /tmp/new /tmp/complaint'
  - await on edge-5 in-container till test -e /tmp/made
  - await on edge-5 busybox wget -qO- 127.0.0.1:10267/status | grep queuedEvents | grep -vFf /run/queued
  - await on edge-5 busybox wget -qO- 127.0.0.1:10267/status | grep 'unsaved.*false'

  # It is upgraded and rebooted with no cloud, and its clients see what they saw.
  - upgrade edge-5
  - await on edge-5 in-container till kubectl get configmap settings -o jsonpath={.data.colour} | grep -x red
  - reboot edge-5
  - run on cloud kubectl -n $NAMESPACE patch configmap settings -p '{"data":{"colour":"blue"}}'
  - await on edge-5 in-container till cat /settings/colour | grep -x red
  - run on edge-5 in-container till cat /login/password | grep -x first
  - run on edge-5 in-container till cat /vault/token | cmp - /var/lib/vault-token
  - await on edge-5 in-container till timeout 5 wget -qO- shop | cmp - /var/lib/address
  - await on edge-5 in-container till kubectl get configmap settings -o jsonpath={.data.colour} | grep -x red
  - run on edge-5 busybox wget -qO- 127.0.0.1:10267/status | tr -d '\n' | grep '"healthy"' | grep -v discarded
  - run on cloud test -z "$(kubectl -n $NAMESPACE get events | grep made-in-the-dark)"
  - upgrade edge-2, edge-4
  - heal all
  - await all are clean
  - await on cloud kubectl -n $NAMESPACE get events | grep 'probe failed.*made-in-the-dark'
  - await on edge-5 in-container till cat /settings/colour | grep -x blue
  - await on edge-5 in-container till kubectl get configmap settings -o jsonpath={.data.colour} | grep -x blue
  - check the pods on edge-3, edge-4 are kept
  - >-
    await on edge-5 kubectl --kubeconfig $(dirname $KUBECONFIG)/site.kubeconfig get nodes >/run/nodes 2>&1;
    grep 'Warning.*edge-1.*earlier release' /run/nodes; grep '^edge-1 *Unknown' /run/nodes; grep '^edge-2 *Ready' /run/nodes

  # From here on edge-1 and edge-3 are old, and the rest are new. Under the old controller, each
  # kind leads, delegates for the other and finds one of the other dead.
  - cut edge-2, edge-3, edge-4, edge-5
  - await the leader is among edge-1
  - await edge-2, edge-3, edge-4, edge-5 are delegated by edge-1
  - power off edge-4
  - await edge-4 is evicted
  - heal edge-2
  - cut edge-1
  - await the leader is among edge-2
  - await edge-1, edge-3, edge-5 are delegated by edge-2
  - power off edge-3
  - await edge-3 is evicted

  # The new controller takes over the old one's holds and losses, and undoes them.
  - cut edge-2
  - await edge-1, edge-2, edge-5 are held
  - upgrade ctrl
  - wait 1 eviction
  - await edge-1, edge-2, edge-5 are held
  - heal all
  - power on edge-3, edge-4
  - await all are clean
  - rebalance the workload
  - await edge-3, edge-4 have endpoints
  # The new hubs decide a site Lease without the old ones, which go on delegating.
  - >-
    run on cloud echo '{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: boss, labels: {holdfast.dev/site: site-1}}}' |
    sed '1i---' | kubectl -n $NAMESPACE create -f -
  - await on edge-2, edge-4, edge-5 busybox wget -qO- 127.0.0.1:10267/status | grep drill/boss

  # The same under the new controller.
  - cut edge-2, edge-3, edge-4, edge-5
  - await the leader is among edge-1
  - await edge-2, edge-3, edge-4, edge-5 are delegated by edge-1
  - power off edge-4
  - await edge-4 is evicted
  - heal edge-2
  - cut edge-1
  - await the leader is among edge-2
  - await edge-1, edge-3, edge-5 are delegated by edge-2
  - power off edge-3
  - await edge-3 is evicted

  # The old controller takes over, while edge-5 boots from what its new hub has added to the disk.
  - cut edge-2
  - await edge-1, edge-2, edge-5 are held
  - downgrade ctrl
  - reboot edge-5
  - wait 1 eviction
  - await on edge-5 in-container till cat /settings/colour | grep -x blue
  - await on edge-5 in-container till timeout 5 wget -qO- shop | cmp - /var/lib/address
  - await edge-1, edge-2, edge-5 are held
  - heal all
  - power on edge-3, edge-4
  - await all are clean
  - await the workload is whole
  - run on cloud kubectl -n $NAMESPACE wait pod till shop --for condition=Ready
expect:
  - the pods on edge-1, edge-2 are kept
  - the endpoints on edge-1, edge-2 are kept
  - the pods on edge-5 are never evicted
