version: 1
summary: A node moves to another pool, whose hubs then delegate for it
topology:
  nodes: 3
  pools:
    site-1: [edge-1, edge-2]
    site-2: [edge-3]
steps:
  - move edge-2 to site-2
  - await site-1 is formed
  - await site-2 is formed
  - cut edge-2
  - await edge-2 is delegated by edge-3
  - wait 1 eviction
  - heal edge-2
  - await all are clean
  - take edge-2 out of the pool
  - await site-2 is formed
expect:
  - the pods on all are kept
  - the endpoints on all are kept
