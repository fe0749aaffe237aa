# The controller keeps the spare pods that Deployments ask for. The policies narrow this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-standby
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-standby
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-standby}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: holdfast-system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-ctrl-spares
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, DELETE]
        resources: [pods]
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:holdfast-system:holdfast-ctrl'
  variables:
    - name: pod
      expression: "dyn(object == null ? oldObject : object)"
  validations:
    - expression: >-
        variables.pod.metadata.?labels[?'holdfast.dev/spare'].hasValue() && variables.pod.metadata.name.contains('-spare-') &&
        variables.pod.metadata.?ownerReferences.orValue([]).exists(owner,
        owner.kind == 'Deployment' && owner.?controller.orValue(false)) ||
        object == null && oldObject.metadata.?ownerReferences.orValue([]).exists(owner,
        owner.?controller.orValue(false) && (owner.kind == 'DaemonSet' || !oldObject.?status.?startTime.hasValue()))
      reason: Forbidden
      message: holdfast-ctrl may create only the spares of Deployments, and delete only those, the pods of DaemonSets, and pods with an owner that have not started
    # A dry run shows the controller which containers other admission adds.
    - expression: >-
        object == null || request.dryRun || !has(object.spec.nodeName) &&
        (dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))).all(container,
        container.?env.orValue([]).exists(variable, variable.name == 'HOLDFAST_SPARE' &&
        variable.?valueFrom.?configMapKeyRef.?name.orValue('') == 'holdfast-spare-is-waiting' &&
        !variable.valueFrom.configMapKeyRef.?optional.orValue(false)))
      reason: Forbidden
      message: the scheduler must place a spare, and each of its containers must wait for its hub
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-ctrl-spares
spec:
  policyName: holdfast-ctrl-spares
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-spare-gate
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [configmaps]
        resourceNames: [holdfast-spare-is-waiting]
  validations:
    - expression: "false"
      reason: Forbidden
      message: a ConfigMap of this name would start every spare pod in the namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-spare-gate
spec:
  policyName: holdfast-spare-gate
  validationActions: [Deny]
