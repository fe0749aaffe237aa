# The controller rolls out the DaemonSets that ask for it, and warns of Jobs. The policy narrows this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-workloads
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-workloads
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-workloads}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: holdfast-system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-ctrl-daemonsets
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [daemonsets]
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:holdfast-system:holdfast-ctrl'
    - name: not-its-own
      expression: request.namespace + '/' + request.name != 'kube-system/holdfast-dns'
  validations:
    - expression: >-
        ['holdfast.dev/rollout', 'holdfast.dev/original-strategy'].exists(key, oldObject.metadata.?annotations[?key].hasValue()) &&
        object.spec.template == oldObject.spec.template
      reason: Forbidden
      message: holdfast-ctrl may change only the strategy of a DaemonSet with the annotation holdfast.dev/rollout
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-ctrl-daemonsets
spec:
  policyName: holdfast-ctrl-daemonsets
  validationActions: [Deny]
