version: 1
summary: A delegated node's kubelet dies and its hub restarts; no old proof revives it
topology:
  nodes: 3
steps:
  - pick a follower as victim
  - cut victim
  - await victim is delegated
  - kill the kubelet on victim
  - restart the hub on victim
  - wait 4 heartbeats
  - restart the hub on victim
  - await victim has no endpoints
  - restart the hub on victim
  - await the workload is whole
expect:
  - the pods on victim are rescheduled
  - the pods on others are kept
  - the endpoints on others are kept
  - the endpoints on victim go within 2 graces
