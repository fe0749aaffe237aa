version: 1
summary: An uplink drops large packets and says nothing; a peer renews the lease
topology:
  nodes: 3
steps:
  - limit edge-2 to packets of 1400 bytes
  # A kubelet that starts lists its pods, which takes large packets.
  - restart the kubelet on edge-2
  - await edge-2 is delegated
  - wait 1 eviction
  - await edge-2 is delegated
  - heal edge-2
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - edge-1, edge-3 stay ready
targets:
  - the lease of all is renewed every 20s
