version: 1
summary: A cloud controller manager may not delete a held node; a person may
topology:
  nodes: 3
workload:
  manifests:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      metadata: {name: cloud-controller-manager}
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
      subjects: [{kind: ServiceAccount, name: cloud-controller-manager, namespace: kube-system}]
steps:
  - cut edge-2
  - await edge-2 is delegated
  - run on cloud kubectl delete node edge-2 --as=system:serviceaccount:kube-system:cloud-controller-manager 2>&1 | grep 'To end the hold.*kubectl taint node edge-2'
  - run on cloud kubectl delete node edge-3 --dry-run=server --as=system:serviceaccount:kube-system:cloud-controller-manager
  - run on cloud kubectl delete node edge-2 --dry-run=server
  - check the pods on all are kept
  - power off edge-2
  - await edge-2 has no endpoints
  - run on cloud kubectl delete node edge-2 --dry-run=server --as=system:serviceaccount:kube-system:cloud-controller-manager
expect:
  - the pods on edge-1, edge-3 are kept
