version: 1
summary: Hubs freeze, lose their disks, their clocks and their power; a site Lease never has two holders
topology:
  nodes: 3
steps:
  - pick the holder as frozen
  - freeze the hub on frozen
  - await the holder is among others
  - thaw the hub on frozen
  - pick the holder as wiped
  - wipe the hub on wiped
  - await site-1 is formed
  - await the holder is among all
  - set the clock of edge-1 1h ahead
  - wait 5s
  - set the clock of edge-2 1h ahead
  - wait 12s
  - await the holder is among all
  - check the site lease is held with no gap over 15s
  - cut all
  - await all are held
  - reboot all
  - wait 5s
  - await the holder is among all
  - pick the holder as last
  - power off last
  - wait 5s
  - await the holder is among all
expect:
  - the site lease has one holder
  - the site lease is linearizable
