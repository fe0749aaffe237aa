version: 1
summary: All uplinks are cut, then healed one by one; nothing is evicted
topology:
  nodes: 3
steps:
  - cut all
  - await all are held
  - wait 1 eviction
  - heal edge-3
  - await edge-1, edge-2 are delegated
  - wait 1 eviction
  - heal edge-1
  - await edge-1, edge-3 are clean
  - await edge-2 is delegated
  - heal edge-2
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
targets:
  - the lease of all is renewed every 20s
