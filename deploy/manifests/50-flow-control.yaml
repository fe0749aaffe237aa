# Without these, the controller would queue among all service accounts, and hubs among all users.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: holdfast-node-leases
spec:
  # Each of these renewals stands in for a kubelet's, so it takes that one's place in the queue.
  priorityLevelConfiguration: {name: node-high}
  matchingPrecedence: 410
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: Group, group: {name: "holdfast:hubs"}}
        - {kind: ServiceAccount, serviceAccount: {name: holdfast-ctrl, namespace: holdfast-system}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [kube-node-lease]
          verbs: ["*"]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: holdfast-election
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 420
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: holdfast-ctrl, namespace: holdfast-system}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["*"]
          verbs: ["*"]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: holdfast-ctrl
spec:
  # That of the stock controllers, whose evictions a hold must outrun.
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 810
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: holdfast-ctrl, namespace: holdfast-system}}
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
          verbs: ["*"]
