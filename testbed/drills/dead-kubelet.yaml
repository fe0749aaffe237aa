version: 1
summary: A kubelet dies under a live hub, which must not vouch for it
topology:
  nodes: 3
steps:
  - pick the leader as victim
  - kill the kubelet on victim
  - await victim has no endpoints
  - await the workload is whole
expect:
  - the pods on victim are rescheduled
  - the pods on others are kept
  - the endpoints on others are kept
targets:
  - the endpoints on victim go within 40s
