# A cloud controller manager deletes a NotReady Node that its provider does not know, and
# Kubernetes then deletes the Node's pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-node-deletion
spec:
  # With Fail, a mistake here would keep every Node from being deleted.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [nodes]
  matchConditions:
    - name: by-a-controller
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') ||
        request.userInfo.username.endsWith('controller-manager')
  variables:
    # The chart's value nodeDeleters goes here.
    - name: allowed
      expression: "[]"
    - name: record
      expression: oldObject.metadata.?annotations[?'holdfast.dev/record'].orValue('')
    # A returning node is NotReady until its kubelet has reported.
    - name: held
      expression: >-
        variables.record.contains('"held/') || variables.record.contains('"returning"') &&
        !oldObject.status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
  validations:
    - expression: >-
        !variables.held || variables.allowed.exists(name, name == request.userInfo.username) ||
        oldObject.spec.?taints.orValue([]).exists(taint, taint.key == 'node.kubernetes.io/out-of-service')
      reason: Forbidden
      messageExpression: >-
        'Holdfast holds node ' + oldObject.metadata.name + ': it is cut off, and its pods may be serving. ' +
        'To end the hold, once the node is switched off: kubectl taint node ' + oldObject.metadata.name +
        ' node.kubernetes.io/out-of-service=nodeshutdown:NoExecute. To let this account delete held nodes, ' +
        'add it to the chart value nodeDeleters.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-node-deletion
spec:
  policyName: holdfast-node-deletion
  validationActions: [Deny]
