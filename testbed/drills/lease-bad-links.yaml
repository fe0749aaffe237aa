version: 1
summary: A site Lease keeps its holder behind uplinks that are slow, flap or answer with errors
topology:
  nodes: 3
steps:
  # The hub asks again each minute what the holder may do.
  - slow all to 4s with 5% loss
  - wait 65s
  - answer all with 503
  - wait 15s
  - flap all 4 times with 4s down and 1s up
  - answer all with 403
  - wait 15s
  - heal all
  - freeze etcd
  - wait 20s
  - thaw etcd
  - await all are clean
expect:
  - the site lease keeps its holder
  - the site lease is linearizable
