version: 1
summary: A dead node with autonomy keeps its pods, but its peers show it dead and its endpoints go
topology:
  nodes: 3
steps:
  - pick a follower as victim
  - annotate victim with holdfast.dev/autonomy=true
  - power off victim
  - await victim has no endpoints
  - wait 1 eviction
  - power on victim
  - await all are clean
  - await victim has endpoints
expect:
  - the pods on victim are never evicted
  - the pods on others are kept
  - the endpoints on others are kept
