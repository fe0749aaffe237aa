version: 1
summary: The uplink of a real node is cut; a peer renews the lease and the container runs on
topology:
  nodes: 3
  real: [edge-1]
steps:
  - run on edge-1 in-container web touch /tmp/first-container
  - cut edge-1
  - await edge-1 is delegated
  - wait 3 evictions
  - await edge-1 is delegated
  - heal edge-1
  - await all are clean
  - run on edge-1 in-container web test -e /tmp/first-container
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - edge-2, edge-3 stay ready
targets:
  - the lease of all is renewed every 20s
