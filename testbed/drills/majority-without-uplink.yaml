version: 1
summary: A Raft majority has no uplink; the one connected hub leads and delegates
topology:
  nodes: 5
steps:
  - pick the leader as chief
  - pick 3 followers as majority
  - cut chief, majority
  - await the leader is among others
  - await chief, majority are delegated by others
  - wait 1 eviction
  - heal all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - others stay ready
targets:
  - the lease of all is renewed every 20s
