version: 1
summary: An admission policy refuses updates to one pod; its cut-off node is closed, and every pod is kept
topology:
  nodes: 3
workload:
  manifests:
    - apiVersion: v1
      kind: Pod
      metadata: {name: frozen}
      spec:
        nodeName: edge-2
        containers: [{name: main, image: "holdfast.local/busybox:1"}]
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicy
      metadata: {name: frozen}
      spec:
        matchConstraints:
          resourceRules:
            - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods], resourceNames: [frozen]}
        validations: [{expression: "false"}]
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicyBinding
      metadata: {name: frozen}
      spec: {policyName: frozen, validationActions: [Deny]}
steps:
  - await on cloud kubectl -n $NAMESPACE label pod frozen a=b --dry-run=server 2>&1 | grep 'denied'
  - cut edge-2
  - await on cloud kubectl describe node edge-2 | grep 'holdfast.dev/held:NoSchedule'
  - await on cloud kubectl get events --field-selector involvedObject.name=edge-2 | grep "WriteRefused.*pod $NAMESPACE/frozen.*ValidatingAdmissionPolicy 'frozen'"
  - run on cloud kubectl holdfast explain edge-2 | grep 'Stays Ready'
  - run on cloud kubectl -n $NAMESPACE run late --image holdfast.local/busybox:1 --overrides '{"spec":{"nodeSelector":{"kubernetes.io/hostname":"edge-2"}}}'
  - wait 1 eviction
  - run on cloud kubectl -n $NAMESPACE get pod late -o jsonpath='{.status.conditions[0].reason}' | grep Unschedulable
  - run on cloud test -z "$(kubectl -n $NAMESPACE get pod frozen -o jsonpath={.metadata.deletionTimestamp})"
  - heal edge-2
  - await all are clean
  - await on cloud kubectl -n $NAMESPACE wait pod late frozen --for condition=Ready --timeout 0
expect:
  - the pods on all are kept
  - the endpoints on all are kept
