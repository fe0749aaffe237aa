version: 1
summary: Of five nodes three die and one is cut off; only the dead lose their pods
topology:
  nodes: 5
steps:
  - pick the leader as chief
  - pick 2 followers as dead
  - pick a follower as victim
  - cut victim
  # Until it is NotReady, the scheduler could still place a replacement on it.
  - await victim is delegated
  - power off chief, dead
  - await victim is delegated by others
  - await the workload is whole
  - wait 5 heartbeats
  - await victim is delegated by others
expect:
  - the pods on chief, dead are rescheduled
  - the pods on victim, others are kept
  - the endpoints on victim, others are kept
targets:
  - the lease of all is renewed every 20s
