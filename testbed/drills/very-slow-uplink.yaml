version: 1
summary: At a round trip of 4 s, one node stays Ready and a cut-off one comes back
topology:
  nodes: 3
steps:
  # The first late answer has half a second to spare, which an API server lacks while drills start.
  - wait 1 grace
  - slow edge-2 to 4s with 0% loss
  - cut edge-3
  - await edge-3 is delegated
  - slow edge-3 to 4s with 0% loss
  - await edge-3 is ready
  - wait 1 grace
  - await all are ready
  - heal all
  - await all are clean
expect:
  - edge-1, edge-2 stay ready
  - the pods on all are kept
  - the endpoints on all are kept
targets:
  - the lease of all is renewed every 20s
