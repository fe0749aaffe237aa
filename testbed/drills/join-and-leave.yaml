version: 1
summary: A node joins and the leader leaves; the newcomer delegates for the rest
topology:
  nodes: 3
steps:
  - pick the leader as leaver
  - pick all followers as stayers
  - add edge-4 to site-1
  - await site-1 is formed
  - remove leaver
  - await site-1 is formed
  - cut stayers
  - await stayers are delegated by edge-4
  - wait 1 eviction
  - heal all
  - await all are clean
expect:
  - the pods on stayers are kept
  - the endpoints on stayers are kept
