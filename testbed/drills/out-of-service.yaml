version: 1
summary: The out-of-service taint ends the hold of a delegated node with autonomy
topology:
  nodes: 3
steps:
  - pick a follower as victim
  - annotate victim with holdfast.dev/autonomy=true
  - cut victim
  - await victim is delegated
  - check the pods on victim are kept
  - taint victim with node.kubernetes.io/out-of-service
  - await victim is evicted
  - await the workload is whole
expect:
  - the pods on victim are rescheduled
  - the pods on others are kept
  - the endpoints on others are kept
