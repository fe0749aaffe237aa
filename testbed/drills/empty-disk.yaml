version: 1
summary: The leader comes back with an empty disk, and delegates for the rest
topology:
  nodes: 3
steps:
  - pick the leader as wiped
  - wipe the hub on wiped
  - await site-1 is formed
  - cut others
  - await others are delegated by wiped
  - wait 1 eviction
  - heal all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
