version: 1
summary: A node loses its uplink and the LAN; it counts as dead, and recovers
topology:
  nodes: 3
steps:
  - pick a follower as victim
  - split victim from the lan
  - cut victim
  - await victim is evicted
  - await the workload is whole
  - rejoin the lan
  - heal all
  - await all are clean
expect:
  - the pods on victim are rescheduled
  - the pods on others are kept
  - the endpoints on others are kept
