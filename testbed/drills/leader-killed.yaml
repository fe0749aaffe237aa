version: 1
summary: The leader dies while it delegates; another hub takes over
topology:
  nodes: 4
steps:
  - pick the leader as chief
  - pick a follower as victim
  - cut victim
  - await victim is delegated by chief
  - power off chief
  - await the leader is among others
  - await victim is delegated by others
  - await the workload is whole
  - wait 3 heartbeats
expect:
  - the pods on victim, others are kept
  - the endpoints on victim, others are kept
  - the pods on chief are rescheduled
targets:
  - a new leader takes over within 3s
  - the lease of all is renewed every 20s
  - the endpoints on chief go within 40s
