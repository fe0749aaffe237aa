version: 1
summary: In a pool of seven only a learner has an uplink; it delegates for all the rest
topology:
  nodes: 7
steps:
  - pick a learner as uplink
  - cut others
  - await others are delegated by uplink
  - wait 1 eviction
  - await others are delegated by uplink
  - heal all
  - await all are clean
  - await site-1 is formed
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - uplink stays ready
targets:
  - the lease of all is renewed every 20s
