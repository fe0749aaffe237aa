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
        ['holdfast.dev/record', 'holdfast.dev/pool', 'holdfast.dev/lifted-tolerations', 'holdfast.dev/spare-record',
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
  # With Fail, no Node could register while the API server has not loaded the NodePools.
  failurePolicy: Ignore
  paramKind: {apiVersion: holdfast.dev/v1alpha1, kind: NodePool}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [nodes]
  matchConditions:
    - name: by-a-node
      expression: request.userInfo.username.startsWith('system:node:')
    - name: pool-has-a-selector
      expression: params != null && has(params.spec.nodeSelector)
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: selected
      expression: >-
        params.spec.nodeSelector.?matchLabels.orValue({}).all(key,
        key in variables.labels && variables.labels[key] == params.spec.nodeSelector.matchLabels[key]) &&
        params.spec.nodeSelector.?matchExpressions.orValue([]).all(term,
        (term.key in variables.labels &&
        (term.operator in ['Exists', 'DoesNotExist'] || variables.labels[term.key] in term.values))
        == (term.operator in ['In', 'Exists']))
  validations:
    - expression: "!variables.selected || params.spec.?selfRegistration.orValue(false)"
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
---
# A policy runs once for each parameter, so updates have a single one: holdfast-ctrl writes all pools'
# selectors on a Role with no rules. A line is a pool's name and its terms, such as `+row,a,b -spare`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-node-relabelling
spec:
  # With Fail, no kubelet could report while the API server has not loaded the Roles.
  failurePolicy: Ignore
  paramKind: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: a-node-changes-its-labels
      expression: >-
        request.userInfo.username.startsWith('system:node:') &&
        object.metadata.?labels != oldObject.metadata.?labels
  variables:
    - name: labels
      expression: "[object, oldObject].map(node, node.metadata.?labels.orValue({}))"
    - name: crossed
      expression: >-
        params.metadata.?annotations[?'holdfast.dev/selectors'].orValue('').split('\n')
        .map(line, line.split(' ')).filter(words, variables.labels.exists_one(labels,
        words.all(word, word == words[0] || [word.substring(1).split(',')].all(term,
        (term[0] in labels && (size(term) == 1 || (word + ',').contains(',' + labels[term[0]] + ',')))
        == word.startsWith('+')))))
  validations:
    - expression: size(variables.crossed) == 0
      reason: Forbidden
      messageExpression: "'a node may not join or leave NodePool ' + variables.crossed[0][0] + ' by changing its own labels'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-node-relabelling
spec:
  policyName: holdfast-node-relabelling
  validationActions: [Deny]
  paramRef:
    name: holdfast-selectors
    namespace: kube-node-lease
    parameterNotFoundAction: Allow
