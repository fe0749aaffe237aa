version: 1
summary: A delegated node dies; its endpoints go and its pods move
topology:
  nodes: 3
steps:
  - pick a follower as victim
  - cut victim
  - await victim is delegated
  - wait 1 grace
  - check the endpoints on victim are kept
  - power off victim
  - await victim has no endpoints
  - await the workload is whole
expect:
  - the pods on victim are rescheduled
  - the pods on others are kept
  - the endpoints on others are kept
targets:
  - the endpoints on victim go within 40s
