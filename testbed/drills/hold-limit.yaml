version: 1
summary: A pool limits how long a node is held
topology:
  nodes: 3
steps:
  - configure site-1 with maxHold=60s
  - pick a follower as victim
  - cut victim
  - wait 40s
  - await victim is delegated
  - check the pods on victim are kept
  - await victim is evicted
  - await the workload is whole
  - heal all
  - await all are clean
expect:
  - the pods on victim are rescheduled
  - the pods on others are kept
  - the endpoints on others are kept
