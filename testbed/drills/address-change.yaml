version: 1
summary: The leader gets a new address; its peers find it there
topology:
  nodes: 3
steps:
  - pick the leader as mover
  - change the address of mover
  - await site-1 is formed
  - cut mover
  - await mover is delegated
  - wait 1 eviction
  - heal all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
