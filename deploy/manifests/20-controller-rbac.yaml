apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-ctrl
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status, pods/status]
    verbs: [patch]
  - apiGroups: [holdfast.dev]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [holdfast.dev]
    resources: [nodepools/status]
    verbs: [patch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get, list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [patch]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [kubernetes.io/kube-apiserver-client, kubernetes.io/kubelet-serving]
    verbs: [approve]
  # Objects are created by server-side apply, where a name restricts `create` too.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [holdfast-eviction-guard]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-ctrl
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-ctrl}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: holdfast-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-ctrl
  namespace: kube-node-lease
rules:
  # The controller can grant hubs only what it may do itself, so it needs `get`.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-ctrl
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-ctrl}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: holdfast-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-ctrl
  namespace: holdfast-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [holdfast-ctrl]
    verbs: [get, update, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [holdfast-webhook]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-ctrl
  namespace: holdfast-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-ctrl}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: holdfast-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-ctrl
  namespace: default
rules:
  # Kubernetes keeps Events about nodes in this namespace. A replica of 0.1.0 uses the core group.
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-ctrl
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-ctrl}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: holdfast-system}
