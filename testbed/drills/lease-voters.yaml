version: 1
summary: A pool of two keeps its site Lease without the cloud or without a node, and through changes of its members
topology:
  nodes: 2
steps:
  - cut all
  - await all are held
  - heal all
  - await all are clean
  - check the site lease keeps its holder
  - pick the holder as first
  - power off first
  - await the holder is among others
  - check the site lease is held with no gap over 15s
  - power on first
  - add edge-3 to site-1
  - add edge-4 to site-1
  - await site-1 is formed
  - wait 10s
  - remove edge-3
  - await site-1 is formed
  - wait 10s
  - cut all
  - pick the holder as second
  - power off second
  - wait 5s
  - await the holder is among all
expect:
  - the site lease has one holder
  - the site lease is linearizable
  - the site lease is held with no gap over 15s
