# What `holdfast-ctrl run --hub-signer holdfast` needs besides. The chart's value hubSigner adds it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-hub-signer
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/status]
    verbs: [patch]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [holdfast.dev/hub]
    verbs: [approve, sign]
  # One role and one binding let each node impersonate its own hub. RBAC cannot narrow this by a prefix.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [create, patch, delete, deletecollection]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [bind, escalate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-hub-signer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-hub-signer}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: holdfast-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-hub-signer
  namespace: holdfast-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [holdfast-hub-authority]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-hub-signer
  namespace: holdfast-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-hub-signer}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: holdfast-system}
