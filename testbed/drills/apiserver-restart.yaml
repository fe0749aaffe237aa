version: 1
summary: The API server restarts while one pool is dark and another delegates
topology:
  nodes: 4
  pools:
    site-1: [edge-1, edge-2]
    site-2: [edge-3, edge-4]
steps:
  - cut edge-2, edge-3, edge-4
  - await edge-2 is delegated
  - await edge-3, edge-4 are held
  - restart apiserver
  - wait 2 graces
  - await edge-2 is delegated
  - await edge-3, edge-4 are held
  # Evictions must still work.
  - check the pods on all are kept
  - check the endpoints on all are kept
  - power off edge-2
  - await the workload is whole
expect:
  - the pods on edge-1, edge-3, edge-4 are kept
  - the endpoints on edge-1, edge-3, edge-4 are kept
  - the pods on edge-2 are rescheduled
