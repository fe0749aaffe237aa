version: 1
summary: A real node reboots with no cloud; its pods, Services and DNS come back
topology:
  nodes: 2
  real: [edge-1, edge-2]
  kubeadm: true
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
      metadata: {name: app}
      spec:
        nodeName: edge-1
        containers:
          - name: app
            image: holdfast.local/kubectl:1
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
      metadata: {name: neighbour, labels: {app: neighbour}}
      spec:
        nodeName: edge-2
        containers:
          - name: neighbour
            image: holdfast.local/busybox:1
            command: [sh, -c, "echo hello >/tmp/index.html; exec httpd -f -h /tmp"]
    - apiVersion: v1
      kind: Service
      metadata: {name: neighbour}
      spec: {selector: {app: neighbour}, ports: [{port: 80}]}
steps:
  - >-
    run on cloud kubectl run retired --image holdfast.local/busybox:1
    --overrides '{"spec":{"nodeName":"edge-1","tolerations":[{"operator":"Exists"}]}}'
  # Online, the pod reaches a Service by name and reads the API.
  - await on edge-1 in-container app timeout 5 wget -qO- neighbour | grep -x hello
  - await on edge-1 in-container app kubectl get configmap settings -o jsonpath={.data.colour} | grep -x red
  - await on edge-1 in-container retired true
  - cut all
  - await all are held
  - reboot edge-1

  # The cloud moves on.
  - run on cloud kubectl -n $NAMESPACE patch configmap settings -p '{"data":{"colour":"blue"}}'
  - run on cloud kubectl -n $NAMESPACE patch secret login -p '{"stringData":{"password":"second"}}'
  - run on cloud kubectl -n $NAMESPACE expose pod neighbour --name newcomer --port 80
  - run on cloud kubectl delete pod retired --wait=false
  - >-
    run on cloud kubectl run recruit --image holdfast.local/busybox:1
    --overrides '{"spec":{"nodeName":"edge-1","tolerations":[{"operator":"Exists"}]}}'

  # Offline, the pods run again with their volumes.
  - await on edge-1 in-container app cat /settings/colour | grep -x red
  - run on edge-1 in-container app cat /login/password | grep -x first
  - run on edge-1 in-container app cat /vault/token >/run/vault-token; test -s /run/vault-token
  - run on edge-1 in-container app cat /var/run/secrets/kubernetes.io/serviceaccount/token >/run/api-token
  - await on edge-1 in-container web true; in-container retired true
  # kube-proxy has its rules again, CoreDNS answers, and the pod reads the API.
  - await on edge-1 iptables-save -t nat | grep -q /neighbour
  - await on edge-1 in-container app timeout 5 wget -qO- neighbour | grep -x hello
  - await on edge-1 in-container app kubectl get configmap settings -o jsonpath={.data.colour} | grep -x red
  - run on edge-1 ctr -n k8s.io tasks list | grep RUNNING >/run/offline-tasks
  - heal all
  - await all are clean

  # What changed in the cloud arrives.
  - await on edge-1 in-container app cat /settings/colour | grep -x blue
  - await on edge-1 in-container app cat /login/password | grep -x second
  - await on edge-1 in-container app timeout 5 wget -qO- newcomer | grep -x hello
  - await on cloud test -z "$(kubectl get pod retired --ignore-not-found 2>&1)"
  - await on edge-1 in-container recruit true
  # The tokens are new, and the API server takes them.
  - await on edge-1 token=$(in-container app cat /vault/token); test "$token" != "$(cat /run/vault-token)"
  - await on edge-1 token=$(in-container app cat /var/run/secrets/kubernetes.io/serviceaccount/token); test "$token" != "$(cat /run/api-token)"
  - run on edge-1 in-container app kubectl auth whoami | grep "serviceaccount:$NAMESPACE:default"
  # The status names this boot, and the containers that started offline, which still run: the two
  # of the drill, kube-proxy and DNS.
  - await on edge-1 kubectl get node edge-1 -o jsonpath={.status.nodeInfo.bootID} | grep -xf /proc/sys/kernel/random/boot_id
  - >-
    await on edge-1 ids=$(kubectl get pods -A --field-selector spec.nodeName=edge-1,metadata.namespace!=default
    -o jsonpath={..containerStatuses[*].containerID});
    test $(echo $ids | wc -w) -ge 4;
    for id in $ids; do grep ${id#containerd://} /run/offline-tasks; ctr -n k8s.io tasks list | grep "${id#containerd://}.*RUNNING"; done
  - await the workload is whole
expect:
  - the pods on edge-1 are never evicted
  - the pods on edge-2 are kept
  - the service neighbour answers from edge-2 with no gap over 5s
