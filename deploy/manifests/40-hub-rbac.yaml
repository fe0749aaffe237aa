# What every hub may do. The controller adds a Role per pool for its members' leases, and the
# admission policies narrow both.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-hub
rules:
  - apiGroups: [holdfast.dev]
    resources: [nodepools]
    verbs: [get, list, watch]
  - apiGroups: [holdfast.dev]
    resources: [nodepools/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-hub}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "holdfast:hubs"}
