version: 1
summary: A shop goes dark, loses the node with its till and its leader, keeps selling, reboots another, and rejoins
topology:
  nodes: 4
  real: [edge-1, edge-2, edge-3, edge-4]
workload:
  manifests:
    - {apiVersion: v1, kind: Namespace, metadata: {name: drill, labels: {holdfast.dev/site: site-1}}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: till
        annotations: {holdfast.dev/standby: "1"}
      spec:
        selector: {matchLabels: {app: till}}
        template:
          metadata: {labels: {app: till}}
          spec:
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [edge-2, edge-3]}]}]
                preferredDuringSchedulingIgnoredDuringExecution:
                  - {weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [edge-2]}]}}
            terminationGracePeriodSeconds: 1
            containers:
              - name: till
                image: holdfast.local/busybox:1
                command: [sh, -c, "echo $HOSTNAME >/tmp/index.html; exec httpd -f -h /tmp"]
                readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}
    - {apiVersion: v1, kind: Service, metadata: {name: till}, spec: {selector: {app: till}, ports: [{port: 80}]}}

    # An unmodified client-go elector: a second kube-scheduler, which answers only while it leads.
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: dispatcher}
      data:
        config: |
          apiVersion: kubescheduler.config.k8s.io/v1
          kind: KubeSchedulerConfiguration
          profiles: [{schedulerName: dispatcher}]
          leaderElection: {resourceNamespace: drill, resourceName: dispatcher, leaseDuration: 10s, renewDeadline: 7s, retryPeriod: 1s}
        run: |
          until [ $NODE = edge-2 ] || timeout 1 wget -qO- dispatcher; do sleep 1; done
          echo $NODE >/tmp/index.html
          kube-scheduler --config /dispatcher/config --secure-port 0 2>&1 | while read -r line; do
            echo "$line"
            case $line in *"acquired lease"*) httpd -h /tmp ;; esac
          done
    - {apiVersion: v1, kind: ServiceAccount, metadata: {name: dispatcher}}
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata: {name: dispatcher}
      rules:
        - {apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      metadata: {name: dispatcher}
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dispatcher}
      subjects: [{kind: ServiceAccount, name: dispatcher, namespace: drill}]
    - apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: dispatcher}
      spec:
        selector: {matchLabels: {app: dispatcher}}
        template:
          metadata: {labels: {app: dispatcher}}
          spec:
            serviceAccountName: dispatcher
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [edge-1]}]}]
            containers:
              - name: dispatcher
                image: holdfast.local/kube-scheduler:1
                command: [sh, /dispatcher/run]
                env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
                volumeMounts: [{name: dispatcher, mountPath: /dispatcher}]
                readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1, failureThreshold: 1}
            volumes: [{name: dispatcher, configMap: {name: dispatcher}}]
    - {apiVersion: v1, kind: Service, metadata: {name: dispatcher}, spec: {selector: {app: dispatcher}, ports: [{port: 80}]}}
steps:
  - await on cloud kubectl get nodepool site-1 | grep -w 1/1
  - await on edge-3, edge-4 grep -r 'acquire leader lease' /var/log/pods
  - await on cloud kubectl -n $NAMESPACE get lease dispatcher -o 'jsonpath={.spec.holderIdentity}' | grep . >/run/first-holder

  - cut all
  - await all are held
  - check the service till answers from edge-1 with no gap over 2s
  - check the service dispatcher answers from edge-1 with no gap over 2s

  - power off edge-2
  - await on edge-1 in-container web timeout 1 wget -qO- till | grep spare
  - await on edge-1 in-container web timeout 1 wget -qO- dispatcher | grep 'edge-[34]'
  - wait 10s
  - reboot edge-4
  - await on edge-4 in-container web timeout 1 wget -qO- till | grep spare
  - await on edge-4 in-container web timeout 1 wget -qO- dispatcher

  - heal all
  - await on cloud kubectl -n $NAMESPACE get lease dispatcher -o 'jsonpath={.spec.holderIdentity}' | grep -vFf /run/first-holder
  # Nothing that serves is stopped, and no call goes to the dead node.
  - run on edge-1 in-container web sh -ec 'for _ in $(seq 120); do timeout 1 wget -O- till; timeout 1 wget -O- dispatcher; sleep 0.25; done'
  - await on cloud kubectl -n $NAMESPACE get pods -l app=till -o wide | grep -v spare | grep 'Running.*edge-3'
  - power on edge-2
  - await all are clean
  - await on cloud kubectl get nodepool site-1 | grep -w 1/1
  - await on edge-3 in-container web timeout 1 wget -qO- till | grep -v spare
expect:
  - the service till answers from edge-1 with no gap over 20s
  - the service dispatcher answers from edge-1 with no gap over 20s
