version: 1
summary: A site Lease keeps its holder through a cut and a heal; when the holder dies in the dark, a rival takes it
topology:
  nodes: 3
steps:
  - pick the holder as first
  - cut all
  - await all are held
  - heal all
  - await all are clean
  - check the site lease keeps its holder
  - cut all
  - power off first
  - await the holder is among others
  - wait 2 heartbeats
expect:
  - the site lease has one holder
  - the site lease is linearizable
  # Its duration, and 5 s.
  - the site lease is held with no gap over 15s
