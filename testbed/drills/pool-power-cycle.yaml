version: 1
summary: A whole pool is power-cycled while offline, and forms again from its disks
topology:
  nodes: 3
steps:
  - cut all
  - await all are held
  - power off all
  - wait 1 grace
  - power on all
  - await the leader is among all
  - heal edge-3
  - await edge-1, edge-2 are delegated by edge-3
  - wait 1 eviction
  - heal all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
