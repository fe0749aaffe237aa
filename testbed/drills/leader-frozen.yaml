version: 1
summary: The leader's hub is frozen while it delegates, then thawed
topology:
  nodes: 3
steps:
  - pick the leader as chief
  - pick a follower as victim
  - cut victim
  - await victim is delegated by chief
  - freeze the hub on chief
  - await victim is delegated by others
  - wait 1 eviction
  - thaw the hub on chief
  - await site-1 is formed
  - await chief is clean
  - wait 5 heartbeats
  - await victim is delegated
  - heal all
  - await all are clean
expect:
  - the pods on victim, others are kept
  - the endpoints on victim, others are kept
targets:
  - a new leader takes over within 3s
  - the lease of all is renewed every 20s
