version: 1
summary: The API server's address answers one node with 503 and one with 429; a peer renews both leases
topology:
  nodes: 3
steps:
  - answer edge-2 with 503
  - answer edge-3 with 429
  - await edge-2, edge-3 are delegated
  - wait 1 eviction
  - await edge-2, edge-3 are delegated
  - heal site-1
  - await site-1 is clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - edge-1 stays ready
targets:
  - the lease of all is renewed every 20s
