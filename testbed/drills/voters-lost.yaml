version: 1
summary: All five voters of a pool die for good; its two learners form it again
topology:
  nodes: 7
steps:
  - pick the leader as chief
  - pick all followers as voters
  - pick a learner as victim
  - power off chief, voters
  - await the leader is among victim, others
  - await site-1 is formed
  - await the workload is whole
  - cut victim
  - await victim is delegated by others
  - wait 1 grace
expect:
  - the pods on chief, voters are rescheduled
  - the pods on victim, others are kept
  - the endpoints on victim, others are kept
