version: 1
summary: One uplink is cut with Holdfast switched off; the pods are evicted
topology:
  nodes: 3
  holdfast: false
steps:
  - await a heartbeat from edge-2
  - cut edge-2
  - await edge-2 is not ready
  - await edge-2 has no endpoints
  - await edge-2 is evicted
  - await the workload is whole
  - heal edge-2
  - await all are ready
expect:
  - the pods on edge-2 are rescheduled
  - the pods on edge-1, edge-3 are kept
  - the endpoints on edge-1, edge-3 are kept
targets:
  - the endpoints on edge-2 outlast 40s
