version: 1
summary: With pool autonomy off, a delegated node keeps its pods and a silent pool does not
topology:
  nodes: 4
  pools:
    site-1: [edge-1, edge-2]
    site-2: [edge-3, edge-4]
steps:
  - configure site-1 with autonomy=false
  - cut edge-1
  - wait 1 eviction
  - await edge-1 is delegated
  - check the pods on all are kept
  - cut edge-2
  - await edge-1, edge-2 are evicted
  - await the workload is whole
  - heal all
  - await all are clean
expect:
  - the pods on edge-1, edge-2 are rescheduled
  - the pods on edge-3, edge-4 are kept
  - the endpoints on edge-3, edge-4 are kept
