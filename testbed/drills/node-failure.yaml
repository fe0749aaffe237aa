version: 1
summary: A node is powered off; its endpoints go and its pods move
topology:
  nodes: 3
steps:
  - pick a follower as victim
  - await a heartbeat from victim
  - power off victim
  - await victim has no endpoints
  - await the workload is whole
expect:
  - the pods on victim are rescheduled
  - the pods on others are kept
  - the endpoints on others are kept
  - others stay ready
targets:
  - the endpoints on victim go within 40s
