version: 1
summary: Both controllers restart while a node is delegated, and again while the pool is dark
topology:
  nodes: 3
steps:
  - cut edge-2
  - await edge-2 is delegated
  - restart ctrl
  - wait 1 grace
  - await edge-2 is delegated
  - cut all
  - await all are held
  - restart ctrl
  - wait 1 eviction
  - await all are held
  - heal all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
