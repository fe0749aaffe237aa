# The controller copies the cluster's CoreDNS to the nodes that have a hub.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-site-dns
  namespace: kube-system
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [coredns]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kube-dns]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [holdfast-dns]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [holdfast-dns]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-site-dns
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-site-dns}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: holdfast-system}
