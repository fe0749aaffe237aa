version: 1
summary: With pool autonomy off, a cut-off node loses its pods as in stock Kubernetes
topology:
  nodes: 3
steps:
  - configure site-1 with autonomy=false
  - pick a follower as victim
  - cut victim
  - await victim is evicted
  - await the workload is whole
  - heal all
  - await all are clean
expect:
  - the pods on victim are rescheduled
  - the pods on others are kept
  - the endpoints on others are kept
