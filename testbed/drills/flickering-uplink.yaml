version: 1
summary: An uplink is up for a second in every six; the pods stay
topology:
  nodes: 3
steps:
  - flap edge-2 7 times with 5s down and 1s up
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - edge-1, edge-3 stay ready
targets:
  - the lease of all is renewed every 20s
