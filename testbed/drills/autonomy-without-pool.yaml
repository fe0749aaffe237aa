version: 1
summary: Outside any pool, cut-off nodes with autonomy keep pods and endpoints; one without does not
topology:
  nodes: 4
  pools: {}
steps:
  - annotate edge-1 with holdfast.dev/autonomy=true
  - annotate edge-2 with node.beta.openyurt.io/autonomy=true
  - cut edge-1, edge-2, edge-3
  - await edge-1, edge-2 are held
  - await edge-3 is evicted
  - await the workload is whole
  - wait 5 heartbeats
  - heal all
  - await all are clean
expect:
  - the pods on edge-1, edge-2, edge-4 are kept
  - the endpoints on edge-1, edge-2, edge-4 are kept
  - the pods on edge-3 are rescheduled
