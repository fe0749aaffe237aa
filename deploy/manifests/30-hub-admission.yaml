apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-hub-leases
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [leases]
  matchConditions:
    - name: by-a-hub
      expression: request.userInfo.username.startsWith('holdfast:hub:')
  variables:
    - name: delegation
      expression: "['holdfast.dev/delegated-by', 'holdfast.dev/delegated-renew-time', 'holdfast.dev/unstarted-pods']"
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        'holdfast:hub:' + variables.annotations[?'holdfast.dev/delegated-by'].orValue('')
        == request.userInfo.username
      reason: Forbidden
      message: a hub must name its own node in holdfast.dev/delegated-by
    - expression: >-
        has(object.spec.renewTime) &&
        variables.annotations[?'holdfast.dev/delegated-renew-time'].orValue('')
        == string(object.spec.renewTime)
      reason: Forbidden
      message: holdfast.dev/delegated-renew-time must equal spec.renewTime
    # The upper bound leaves room for later renewals, which count only if they are later still.
    - expression: >-
        has(object.spec.renewTime) &&
        timestamp(object.spec.renewTime) < timestamp('9000-01-01T00:00:00Z') &&
        (!has(oldObject.spec.renewTime) ||
        timestamp(object.spec.renewTime) > timestamp(oldObject.spec.renewTime))
      reason: Forbidden
      message: a hub must move spec.renewTime forward
    - expression: >-
        [dyn(object.spec), dyn(oldObject.spec)].all(spec, spec.all(field,
        field == 'renewTime' || dyn(object.spec)[?field] == dyn(oldObject.spec)[?field])) &&
        [variables.annotations, variables.oldAnnotations].all(annotations, annotations.all(key,
        key in variables.delegation || variables.annotations[?key] == variables.oldAnnotations[?key])) &&
        ['labels', 'ownerReferences', 'finalizers', 'generateName'].all(field,
        dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
      reason: Forbidden
      message: a hub may change only spec.renewTime and the delegate annotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-hub-leases
spec:
  policyName: holdfast-hub-leases
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-hub-pools
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [holdfast.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [nodepools/status]
  matchConditions:
    - name: by-a-hub
      expression: request.userInfo.username.startsWith('holdfast:hub:')
  variables:
    - name: status
      expression: dyn(object).?status.orValue({})
    - name: oldStatus
      expression: dyn(oldObject).?status.orValue({})
  validations:
    - expression: >-
        variables.oldStatus.?nodes.orValue([]).exists(node,
        'holdfast:hub:' + node.name == request.userInfo.username)
      reason: Forbidden
      message: a hub may report only to its own pool
    - expression: >-
        variables.status.?leader == variables.oldStatus.?leader ||
        'holdfast:hub:' + variables.status.?leader.orValue('') == request.userInfo.username
      reason: Forbidden
      message: a hub may name only its own node as status.leader
    - expression: >-
        variables.status.?tieBreak == variables.oldStatus.?tieBreak || has(variables.oldStatus.siteLeases) &&
        'holdfast:hub:' + variables.status.?tieBreak.?vote.orValue('') == request.userInfo.username
      reason: Forbidden
      message: a hub may win status.tieBreak only for its own node, and only in a pool with site Leases
    - expression: >-
        [variables.status, variables.oldStatus].all(status, status.all(field,
        field in ['leader', 'tieBreak'] || variables.status[?field] == variables.oldStatus[?field]))
      reason: Forbidden
      message: a hub may change only status.leader and status.tieBreak
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-hub-pools
spec:
  policyName: holdfast-hub-pools
  validationActions: [Deny]
