version: 1
summary: Evictions by drain are refused on a held node, and work again afterwards
topology:
  nodes: 3
steps:
  - pick a follower as victim
  - cut victim
  - await victim is delegated
  - try to drain victim
  - wait 2 heartbeats
  - check the pods on victim are kept
  - heal victim
  - await victim is clean
  - try to drain victim
  - await the workload is whole
expect:
  - the pods on victim are rescheduled
  - the pods on others are kept
  - the endpoints on others are kept
