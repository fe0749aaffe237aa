version: 1
summary: An uplink has a 600 ms round trip and loses 5 % of packets; the node stays Ready
topology:
  nodes: 3
steps:
  - slow edge-2 to 600ms with 5% loss
  - wait 3 graces
  - heal all
  - await all are clean
expect:
  - all stay ready
  - the pods on all are kept
  - the endpoints on all are kept
targets:
  - the lease of all is renewed every 20s
