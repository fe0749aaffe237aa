version: 1
summary: In a pool of two the leader is cut off, then dies; no quorum is needed
topology:
  nodes: 2
steps:
  - pick the leader as victim
  - cut victim
  - await victim is delegated by others
  - wait 1 eviction
  - check the pods on victim are kept
  - check the endpoints on victim are kept
  - power off victim
  - await the workload is whole
expect:
  - the pods on victim are rescheduled
  - the pods on others are kept
  - the endpoints on others are kept
