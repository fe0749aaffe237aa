version: 1
summary: The leader's uplink comes and goes at uneven intervals
topology:
  nodes: 3
steps:
  - pick the leader as victim
  - cut victim
  - wait 1s
  - heal victim
  - wait 1s
  - cut victim
  - wait 4s
  - heal victim
  - wait 500ms
  - cut victim
  - wait 6s
  - heal victim
  - wait 3s
  - cut victim
  - wait 12s
  - heal victim
  - wait 1s
  - cut victim
  - wait 3s
  - heal victim
  - wait 6s
  - cut victim
  - wait 9s
  - heal victim
  - wait 2s
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - others stay ready
targets:
  - the lease of all is renewed every 20s
