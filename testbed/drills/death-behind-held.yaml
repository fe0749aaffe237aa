version: 1
summary: A node dies just after ten others of its zone went dark; its pods do not wait for their taints
topology:
  nodes: 12
  pools:
    site-1: [edge-1, edge-2]
    site-2: [edge-3, edge-4, edge-5, edge-6, edge-7, edge-8, edge-9, edge-10, edge-11, edge-12]
steps:
  - cut site-2
  - await site-2 is held
  - power off edge-2
  - await edge-2 is evicted
  # The stock queue has not yet come to all of the ten, let alone to this one.
  - run on cloud kubectl get nodes -l holdfast.node-restriction.kubernetes.io/pool=site-2 -o jsonpath='{range .items[*]}{.spec.taints[*].effect}{"\n"}{end}' | grep -v NoExecute
expect:
  - the pods on edge-1, site-2 are kept
  - the endpoints on edge-1, site-2 are kept
