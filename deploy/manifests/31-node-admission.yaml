apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-node-annotations
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [nodes, nodes/status, pods, pods/status]
  matchConditions:
    - name: by-a-node
      expression: request.userInfo.username.startsWith('system:node:')
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
  validations:
    - expression: >-
        ['holdfast.dev/record', 'holdfast.dev/pool', 'holdfast.dev/lifted-tolerations',
        'holdfast.dev/autonomy', 'node.beta.openyurt.io/autonomy', 'apps.openyurt.io/binding',
        'node.openyurt.io/autonomy-duration'].all(key,
        variables.annotations[?key] == variables.oldAnnotations[?key])
      reason: Forbidden
      message: a node may change neither its own autonomy nor the annotations of holdfast-ctrl
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-node-annotations
spec:
  policyName: holdfast-node-annotations
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-node-membership
spec:
  # With Fail, nobody could update any Node while the API server has not loaded the NodePools.
  failurePolicy: Ignore
  paramKind: {apiVersion: holdfast.dev/v1alpha1, kind: NodePool}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: by-a-node
      expression: request.userInfo.username.startsWith('system:node:')
    - name: pool-has-a-selector
      expression: params != null && has(params.spec.nodeSelector)
  variables:
    # Whether the pool selects the node after the write and, unless it is new, before.
    - name: selected
      expression: >-
        (oldObject == null ? [object] : [object, oldObject])
        .map(node, node.metadata.?labels.orValue({}))
        .map(labels,
        params.spec.nodeSelector.?matchLabels.orValue({}).all(key,
        key in labels && labels[key] == params.spec.nodeSelector.matchLabels[key]) &&
        params.spec.nodeSelector.?matchExpressions.orValue([]).all(term,
        (term.key in labels && (term.operator in ['Exists', 'DoesNotExist'] || labels[term.key] in term.values))
        == (term.operator in ['In', 'Exists'])))
  validations:
    - expression: oldObject == null || variables.selected[0] == variables.selected[1]
      reason: Forbidden
      messageExpression: "'a node may not join or leave NodePool ' + params.metadata.name + ' by changing its own labels'"
    - expression: oldObject != null || !variables.selected[0] || params.spec.?selfRegistration.orValue(false)
      reason: Forbidden
      messageExpression: >-
        'a node may not register into NodePool ' + params.metadata.name +
        '; label it as an administrator, or set spec.selfRegistration on the pool'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-node-membership
spec:
  policyName: holdfast-node-membership
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
