# What hubs and the controller may do for CSI startup taints and warm addresses. The policies come
# first, so that the rights below are never without their limits.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-hub-taints
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: by-a-hub
      expression: request.userInfo.username.startsWith('holdfast:hub:')
  variables:
    - name: taints
      expression: dyn(object.spec).?taints.orValue([])
    - name: oldTaints
      expression: dyn(oldObject.spec).?taints.orValue([])
  validations:
    - expression: "'holdfast:hub:' + object.metadata.name == request.userInfo.username"
      reason: Forbidden
      message: a hub may change only its own node
    - expression: >-
        size(variables.taints) <= size(variables.oldTaints) &&
        variables.taints.all(taint, taint in variables.oldTaints)
      reason: Forbidden
      message: a hub may not add or alter a taint
    # Another key counts as a startup taint if a role lets hubs `remove` the `startuptaints` of that name.
    - expression: >-
        variables.oldTaints.all(taint, taint in variables.taints ||
        taint.key == 'holdfast.dev/ip-not-ready' || taint.key.endsWith('/agent-not-ready') ||
        authorizer.group('holdfast.dev').resource('startuptaints').name(taint.key).check('remove').allowed())
      reason: Forbidden
      message: a hub may remove only startup taints
    - expression: >-
        [dyn(object.spec), dyn(oldObject.spec)].all(spec, spec.all(field,
        field == 'taints' || dyn(object.spec)[?field] == dyn(oldObject.spec)[?field])) &&
        ['labels', 'annotations', 'ownerReferences', 'finalizers', 'generateName'].all(field,
        dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
      reason: Forbidden
      message: a hub may change nothing of its node but its taints
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-hub-taints
spec:
  policyName: holdfast-hub-taints
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-node-addresses
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [holdfast.dev]
        apiVersions: ["*"]
        operations: [UPDATE, DELETE]
        resources: [nodeaddresses, nodeaddresses/status]
  validations:
    - expression: >-
        !request.userInfo.username.startsWith('holdfast:hub:') ||
        'holdfast:hub:' + oldObject.metadata.name == request.userInfo.username
      reason: Forbidden
      message: a hub may report only for its own node
    # Without its record, a cut-off node's addresses would go to other nodes.
    - expression: >-
        request.operation != 'DELETE' || size(dyn(oldObject.spec).?granted.orValue([])) == 0 ||
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:holdfast-ctrl$')
      reason: Forbidden
      message: the node may still use these addresses; delete the Node to free them
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-node-addresses
spec:
  policyName: holdfast-node-addresses
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-hub-startup-gates
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [holdfast.dev]
    resources: [nodeaddresses]
    verbs: [get, list, watch]
  - apiGroups: [holdfast.dev]
    resources: [nodeaddresses/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-hub-startup-gates
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-hub-startup-gates}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "holdfast:hubs"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-ctrl-addresses
rules:
  - apiGroups: [holdfast.dev]
    resources: [nodeaddresses]
    verbs: [list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-ctrl-addresses
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-ctrl-addresses}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: holdfast-system}
