version: 1
summary: The LAN splits, with a cut-off node on each side; each side delegates for its own
topology:
  nodes: 5
steps:
  - pick the leader as chief
  - pick a follower as left-victim
  - pick a follower as right-victim
  - pick a follower as right-uplink
  - split right-victim, right-uplink from the lan
  - cut left-victim, right-victim
  - await left-victim is delegated by chief, others
  - await right-victim is delegated by right-uplink
  - wait 1 eviction
  - rejoin the lan
  - await site-1 is formed
  - wait 5 heartbeats
  - heal all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - chief, right-uplink, others stay ready
targets:
  - the lease of all is renewed every 20s
