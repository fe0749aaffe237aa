version: 1
summary: The leading controller dies while it holds a dark pool; the other takes over in time
topology:
  nodes: 3
steps:
  - cut all
  - await all are held
  - kill leading-ctrl
  - wait 1 eviction
  - wait 3 heartbeats
  - await all are held
  - heal all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - the lease of all is renewed every 1 grace
