version: 1
summary: The leader dies just as an uplink is cut; the lease is renewed in time
topology:
  nodes: 3
steps:
  - pick the leader as chief
  - pick a follower as victim
  - await a heartbeat from victim
  - cut victim
  # The kubelet's next renewal is the first that needs a delegate.
  - wait 1 heartbeat
  - power off chief
  - await victim is delegated by others
  - await chief has no endpoints
  - wait 3 heartbeats
expect:
  - the pods on victim, others are kept
  - the endpoints on victim, others are kept
targets:
  - a new leader takes over within 3s
  - the lease of all is renewed every 20s
