version: 1
summary: One clock is a day ahead and one a day behind; holds and evictions work as ever
topology:
  nodes: 3
steps:
  - set the clock of edge-1 1d ahead
  - set the clock of edge-2 1d behind
  - await site-1 is formed
  - cut edge-1, edge-3
  - await edge-1, edge-3 are delegated by edge-2
  - wait 1 eviction
  - cut edge-2
  - await all are held
  - wait 1 grace
  - heal edge-1
  - await edge-2, edge-3 are delegated by edge-1
  - wait 1 grace
  - check the pods on all are kept
  - check the endpoints on all are kept
  - power off edge-2
  - await the workload is whole
expect:
  - the pods on edge-1, edge-3 are kept
  - the endpoints on edge-1, edge-3 are kept
  - the pods on edge-2 are rescheduled
