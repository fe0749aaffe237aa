# The controller hands labelled Leases to their pools, and keeps the copies. The policies narrow this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-site-leases
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch, patch]
  # It can grant hubs only what it may do itself, so it needs `patch`.
  - apiGroups: [holdfast.dev]
    resources: [leasereports]
    verbs: [list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-site-leases
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-site-leases}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: holdfast-system}
---
# While a pool decides a Lease, nobody in the cloud can take it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-site-leases
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [leases]
  matchConditions:
    - name: not-a-nodes
      expression: request.namespace != 'kube-node-lease'
    - name: not-by-the-controller
      expression: request.userInfo.username != 'system:serviceaccount:holdfast-system:holdfast-ctrl'
  variables:
    - name: claim
      expression: object.metadata.?annotations[?'holdfast.dev/site-claim'].orValue('')
    - name: oldClaim
      expression: "oldObject == null ? '' : oldObject.metadata.?annotations[?'holdfast.dev/site-claim'].orValue('')"
    - name: isDecidedAtSite
      expression: variables.oldClaim != '' || namespaceObject != null && namespaceObject.metadata.?annotations[?'holdfast.dev/site-claim'].hasValue()
  validations:
    - expression: "!variables.isDecidedAtSite || oldObject != null && object.?spec == oldObject.?spec"
      reason: Forbidden
      message: a site decides this Lease (see the label holdfast.dev/site), so only that site's hubs can write it
    - expression: >-
        variables.claim == variables.oldClaim && (variables.claim == '' ||
        'holdfast.dev/site-lease' in object.metadata.?finalizers.orValue([]) ||
        !('holdfast.dev/site-lease' in oldObject.metadata.?finalizers.orValue([])))
      reason: Forbidden
      message: only holdfast-ctrl changes holdfast.dev/site-claim and its finalizer; take the label holdfast.dev/site off instead
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-site-leases
spec:
  policyName: holdfast-site-leases
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-ctrl-leases
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [leases]
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:holdfast-system:holdfast-ctrl'
    - name: not-a-nodes-or-its-own
      expression: >-
        request.namespace != 'kube-node-lease' &&
        'system:serviceaccount:' + request.namespace + ':holdfast-ctrl' != request.userInfo.username
  validations:
    - expression: >-
        oldObject != null && oldObject.metadata.?annotations[?'holdfast.dev/site-claim'].hasValue() ||
        namespaceObject.metadata.?annotations[?'holdfast.dev/site-claim'].hasValue() ||
        request.operation == 'UPDATE' && object.?spec == oldObject.?spec &&
        oldObject.metadata.?labels[?'holdfast.dev/site'].hasValue()
      reason: Forbidden
      message: holdfast-ctrl may write only the Leases that a site decides
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-ctrl-leases
spec:
  policyName: holdfast-ctrl-leases
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-site-namespaces
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces]
  variables:
    - name: isController
      expression: request.userInfo.username == 'system:serviceaccount:holdfast-system:holdfast-ctrl'
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
  validations:
    - expression: >-
        variables.isController ||
        variables.annotations[?'holdfast.dev/site-claim'] == variables.oldAnnotations[?'holdfast.dev/site-claim']
      reason: Forbidden
      message: only holdfast-ctrl changes holdfast.dev/site-claim; take the label holdfast.dev/site off instead
    - expression: >-
        !variables.isController ||
        ('holdfast.dev/site-claim' in variables.oldAnnotations || oldObject.metadata.?labels[?'holdfast.dev/site'].hasValue()) &&
        [variables.annotations, variables.oldAnnotations].all(annotations, annotations.all(key,
        key == 'holdfast.dev/site-claim' || variables.annotations[?key] == variables.oldAnnotations[?key])) &&
        ['labels', 'ownerReferences', 'finalizers'].all(field, dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
      reason: Forbidden
      message: holdfast-ctrl may change only holdfast.dev/site-claim, on a Namespace with the label holdfast.dev/site
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-site-namespaces
spec:
  policyName: holdfast-site-namespaces
  validationActions: [Deny]
