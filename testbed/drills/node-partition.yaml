version: 1
summary: One uplink is cut; a peer renews the lease and the pods stay
topology:
  nodes: 3
steps:
  - pick a follower as victim
  - cut victim
  - await victim is delegated
  - wait 3 evictions
  - await victim is delegated
  - heal victim
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - others stay ready
targets:
  - the lease of all is renewed every 20s
