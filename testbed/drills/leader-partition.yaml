version: 1
summary: The leader's uplink is cut while it delegates; nothing is evicted
topology:
  nodes: 3
steps:
  - pick the leader as chief
  - pick a follower as victim
  - cut victim
  - await victim is delegated by chief
  - cut chief
  - await the leader is among others
  - await chief, victim are delegated by others
  - wait 1 eviction
  - wait 3 heartbeats
  - heal all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - others stay ready
targets:
  - the lease of all is renewed every 20s
