version: 1
summary: After an offline reboot the start-up calls of Flannel, Calico and Cilium, and a scrape, are answered
topology:
  nodes: 1
  real: [edge-1]
  kubeadm: true
workload:
  tolerationSeconds: 300
  manifests:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: calls}
      data:
        call: |
          account=/var/run/secrets/kubernetes.io/serviceaccount
          token=$(cat $account/token) namespace=$(cat $account/namespace) now=$(date -u +%FT%TZ)
          boot=$(cat /proc/sys/kernel/random/uuid) node=/api/v1/nodes/edge-1
          strategic=strategic-merge-patch+json
          # STATUSES METHOD PATH [TYPE BODY]. The answer is left in /tmp/answer.
          call() {
            status=$(curl -s -m 10 -o /tmp/answer -w '%{http_code}' --cacert $account/ca.crt -H "Authorization: Bearer $token" \
              -X "$2" ${4:+-H "Content-Type: application/$4" -d "$5"} "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT$3")
            echo "$status" | grep -qEx "$1" || { echo "$2 $3: $status $(head -c 300 /tmp/answer)"; exit 1; }
          }
          network_is_up() {
            call 200 PATCH $node/status $strategic '{"status":{"conditions":[{"type":"NetworkUnavailable","status":"False",
              "reason":"IsUp","lastTransitionTime":"'$now'","lastHeartbeatTime":"'$now'"}]}}'
          }
        start: |
          until sh -e /calls/$1 >/tmp/said 2>&1; do sleep 2; done
          touch /tmp/started; exec sleep 1d
        flannel: |
          . /calls/call
          call 200 GET /api/v1/namespaces/$namespace/pods/flannel
          call 200 GET '/api/v1/nodes?limit=500&resourceVersion=0'
          call 200 GET '/api/v1/nodes?watch=true&timeoutSeconds=1'
          call 200 PATCH $node/status $strategic '{"metadata":{"annotations":{"flannel.alpha.coreos.com/backend-type":"vxlan"}}}'
          network_is_up
        calico: |
          . /calls/call
          call 200 GET /api/v1/namespaces/kube-system/configmaps/kubeadm-config
          call 403 GET /api/v1/namespaces/kube-system/configmaps/full-cluster-state
          call 200 GET $node
          call 200 PUT $node/status json "$(cat /tmp/answer)"
          call '201|409' POST /apis/crd.projectcalico.org/v1/ippools json \
            '{"apiVersion":"crd.projectcalico.org/v1","kind":"IPPool","metadata":{"name":"default-ipv4-ippool"}}'
          network_is_up
          # The CNI plugin's own token, and its calls for a pod.
          call 201 POST /api/v1/namespaces/$namespace/serviceaccounts/calico-cni-plugin/token json \
            '{"kind":"TokenRequest","apiVersion":"authentication.k8s.io/v1","spec":{"audiences":[],"expirationSeconds":86400}}'
          token=$(tr -d ' \n' </tmp/answer | sed 's/.*"token":"\([^"]*\)".*/\1/')
          call 200 GET /api/v1/namespaces/$namespace
          call 200 GET /api/v1/namespaces/$namespace/pods/scraper
          call 200 PATCH /api/v1/namespaces/$namespace/pods/scraper/status $strategic \
            '{"metadata":{"annotations":{"cni.projectcalico.org/containerID":"'$boot'"}}}'
          echo $boot >/tmp/boot
        cilium: |
          . /calls/call
          call 200 GET /version
          call 200 GET /api/v1/namespaces/kube-system
          call '200|404' GET /apis/cilium.io/v2/ciliumnodes/edge-1
          if [ $status = 404 ]; then
            call 201 POST /apis/cilium.io/v2/ciliumnodes json \
              '{"apiVersion":"cilium.io/v2","kind":"CiliumNode","metadata":{"name":"edge-1"},"spec":{"bootid":"none"}}'
          fi
          call 200 PUT /apis/cilium.io/v2/ciliumnodes/edge-1 json "$(sed 's/"bootid": *"[^"]*"/"bootid":"'$boot'"/' /tmp/answer)"
          network_is_up
          echo $boot >/tmp/boot
        # It writes something new at each start, so nobody but the API server can answer.
        registrar: |
          . /calls/call
          call 201 POST /api/v1/namespaces/$namespace/configmaps json '{"metadata":{"generateName":"run-"}}'
        scraper: sh -e /calls/scrape 200 /metrics && sh -e /calls/scrape 403 /runningpods/
        # STATUS PATH: asks the kubelet.
        scrape: |
          . /calls/call
          test "$(curl -sk -m 10 -o /dev/null -w '%{http_code}' -H "Authorization: Bearer $token" https://$HOST:10250$2)" = $1
    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: ciliumnodes.cilium.io}
      spec:
        group: cilium.io
        scope: Cluster
        names: {kind: CiliumNode, plural: ciliumnodes}
        versions:
          - {name: v2, served: true, storage: true, schema: &schema {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: ippools.crd.projectcalico.org}
      spec:
        group: crd.projectcalico.org
        scope: Cluster
        names: {kind: IPPool, plural: ippools}
        versions: [{name: v1, served: true, storage: true, schema: *schema}]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata: {name: add-on}
      rules:
        - {apiGroups: [""], resources: [pods, nodes, namespaces, nodes/metrics], verbs: [get, list, watch]}
        - {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [patch, update]}
        - {apiGroups: [""], resources: [configmaps], resourceNames: [kubeadm-config], verbs: [get]}
        - {apiGroups: [""], resources: [configmaps, serviceaccounts/token], verbs: [create]}
        - {apiGroups: [cilium.io, crd.projectcalico.org], resources: ["*"], verbs: [get, create, update]}
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      metadata: {name: add-on}
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: add-on}
      subjects: [{kind: Group, name: "system:serviceaccounts:drill"}]
    - {apiVersion: v1, kind: ServiceAccount, metadata: {name: flannel}}
    - {apiVersion: v1, kind: ServiceAccount, metadata: {name: calico}}
    - {apiVersion: v1, kind: ServiceAccount, metadata: {name: calico-cni-plugin}}
    - {apiVersion: v1, kind: ServiceAccount, metadata: {name: cilium}}
    - apiVersion: v1
      kind: Pod
      metadata: {name: scraper}
      spec: &pod
        nodeName: edge-1
        tolerations: [{operator: Exists}]
        volumes: [{name: calls, configMap: {name: calls}}]
        containers:
          - &container
            name: scraper
            image: holdfast.local/curl:1
            command: [sh, /calls/start, $(NAME)]
            env:
              - {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
              - {name: HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            volumeMounts: [{name: calls, mountPath: /calls}]
    - apiVersion: v1
      kind: Pod
      metadata: {name: flannel}
      spec: {<<: *pod, hostNetwork: true, serviceAccountName: flannel, containers: [{<<: *container, name: flannel}]}
    - apiVersion: v1
      kind: Pod
      metadata: {name: calico}
      spec: {<<: *pod, hostNetwork: true, serviceAccountName: calico, containers: [{<<: *container, name: calico}]}
    - apiVersion: v1
      kind: Pod
      metadata: {name: cilium}
      spec: {<<: *pod, hostNetwork: true, serviceAccountName: cilium, containers: [{<<: *container, name: cilium}]}
    - apiVersion: v1
      kind: Pod
      metadata: {name: registrar}
      spec: {<<: *pod, containers: [{<<: *container, name: registrar}]}
steps:
  - await on edge-1 for pod in flannel calico cilium scraper registrar; do in-container $pod sh -c 'cat /tmp/said; test -e /tmp/started'; done
  - run on cloud kubectl -n $NAMESPACE logs scraper
  - >-
    await on edge-1 holdfast-hub doctor >/run/doctor || true; cat /run/doctor;
    grep -q 'registrar made requests.*create configmaps' /run/doctor; ! grep -E '/(flannel|calico|cilium) made' /run/doctor
  - cut all
  - reboot edge-1

  - await on edge-1 for pod in flannel calico cilium scraper; do in-container $pod sh -c 'cat /tmp/said; test -e /tmp/started'; done
  # Nothing more is answered than was before: no change, no other caller's question, no new token.
  - await on edge-1 in-container registrar grep ' 503 ' /tmp/said
  - >-
    run on edge-1 in-container flannel sh -ec '. /calls/call;
    call 503 PATCH $node/status $strategic "{\"metadata\":{\"annotations\":{\"flannel.alpha.coreos.com/backend-type\":\"udp\"}}}";
    call 503 POST /api/v1/namespaces/$namespace/serviceaccounts/calico-cni-plugin/token json "{\"spec\":{\"audiences\":[],\"expirationSeconds\":86400}}"'
  - run on edge-1 in-container scraper sh -ec '. /calls/call; call 503 PATCH $node/status $strategic "{}"'
  - run on edge-1 in-container flannel sh -e /calls/scrape 401 /metrics

  # What the plugins wrote of this boot reaches the cloud.
  - heal all
  - await on edge-1 in-container calico sh -ec 'boot=$(cat /tmp/boot); (. /calls/call; call 200 GET /api/v1/namespaces/$namespace/pods/scraper); grep $boot /tmp/answer'
  - await on edge-1 in-container cilium sh -ec 'boot=$(cat /tmp/boot); (. /calls/call; call 200 GET /apis/cilium.io/v2/ciliumnodes/edge-1); grep $boot /tmp/answer'
  - await on edge-1 in-container registrar test -e /tmp/started
expect:
  - the pods on edge-1 are never evicted
