version: 1
summary: The API server is away, and then the control plane freezes; no node and no pod turns unready
topology:
  nodes: 5
  pools:
    site-1: [edge-1, edge-2, edge-3, edge-4]
    site-2: [edge-5]
steps:
  - kill apiserver
  - wait 25s
  - start apiserver
  - wait 5 heartbeats

  # The controller manager thaws first, and has seen no renewal for longer than the node grace.
  - freeze controller-manager
  - freeze etcd
  - wait 1 grace
  - thaw controller-manager
  - wait 3 heartbeats
  - thaw etcd
  - wait 1 grace
  - await all are clean
expect:
  - all stay ready
  - the pods on all are kept
  - the endpoints on all are kept
