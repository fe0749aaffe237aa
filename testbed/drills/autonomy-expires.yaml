version: 1
summary: Autonomy for a duration keeps the pods for that long and no longer
topology:
  nodes: 3
  pools: {}
steps:
  - annotate edge-2 with holdfast.dev/autonomy=60s
  - cut edge-2
  - wait 40s
  - await edge-2 is held
  - check the pods on edge-2 are kept
  - check the endpoints on edge-2 are kept
  - await edge-2 is evicted
  - await the workload is whole
  - heal all
  - await all are clean
expect:
  - the pods on edge-2 are rescheduled
  - the pods on edge-1, edge-3 are kept
  - the endpoints on edge-1, edge-3 are kept
