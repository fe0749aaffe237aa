version: 1
summary: A node dies while its pool is dark, and is evicted once a peer reconnects
topology:
  nodes: 3
steps:
  - cut all
  - await all are held
  - power off edge-2
  - wait 1 eviction
  - check the pods on all are kept
  - check the endpoints on all are kept
  - heal edge-3
  - await edge-1 is delegated by edge-3
  - await the workload is whole
expect:
  - the pods on edge-2 are rescheduled
  - the pods on edge-1, edge-3 are kept
  - the endpoints on edge-1, edge-3 are kept
