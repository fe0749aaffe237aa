version: 1
summary: Evictions by drain are refused on a held node
topology:
  nodes: 3
steps:
  - pick a follower as victim
  - cut victim
  - await victim is delegated
  - try to drain victim
  - wait 2 heartbeats
  - heal victim
  - await victim is clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
