version: 1
summary: Each row of the policy table in turn
topology:
  nodes: 3
steps:
  # A peer renews the lease of a node whose uplink is cut.
  - cut edge-2
  - wait 1 eviction
  - await edge-2 is delegated
  # The controller renews the leases of a pool that is silent.
  - cut all
  - wait 1 eviction
  - await all are held
  - heal all
  - await all are clean
  - check the pods on all are kept
  - check the endpoints on all are kept
  # Dead nodes leave the endpoints. Only one with autonomy keeps its pods.
  - annotate edge-3 with holdfast.dev/autonomy=true
  - power off edge-2, edge-3
  - await edge-2, edge-3 have no endpoints
  - await edge-2 is evicted
  - await edge-1 is ready
  - wait 3 heartbeats
expect:
  - the pods on edge-1 are kept
  - the endpoints on edge-1 are kept
  - the pods on edge-3 are never evicted
  - the endpoints on edge-2, edge-3 go within 2 graces
