version: 1
summary: The LAN splits, with the cloud on either side, both or neither; a site Lease never has two holders
topology:
  nodes: 4
steps:
  - split edge-1 from the lan
  - await the holder is among edge-2, edge-3, edge-4
  - cut edge-2, edge-3, edge-4
  - wait 12s
  - await the holder is among edge-2, edge-3, edge-4
  - rejoin the lan
  - heal all
  - await all are clean
  - wait 10s

  # Of two halves, the one that reaches the cloud goes on.
  - cut edge-3, edge-4
  - split edge-1, edge-2 from the lan
  - wait 5s
  - await the holder is among edge-1, edge-2
  - heal all
  - wait 12s
  - rejoin the lan
  - await all are clean
  - wait 10s
  - split edge-1, edge-3 from the lan
  - wait 15s
  - await the holder is among all
  - rejoin the lan
  - wait 10s
  - cut all
  - split edge-1, edge-4 from the lan
  - wait 15s
  - rejoin the lan
  - await the holder is among all
expect:
  - the site lease has one holder
  - the site lease is linearizable
