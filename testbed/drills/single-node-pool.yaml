version: 1
summary: A pool of one is cut off; the controller holds it
topology:
  nodes: 1
steps:
  - cut edge-1
  - await edge-1 is held
  - wait 1 eviction
  - heal all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
