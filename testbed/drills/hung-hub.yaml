version: 1
summary: A hub hangs under a healthy kubelet; its peer waits, for a bounded time
topology:
  nodes: 2
  real: [edge-1, edge-2]
steps:
  - freeze the hub on edge-1
  - await edge-1 is held
  - wait 1 eviction
  - check the pods on edge-1 are kept
  - check the service workload answers from edge-1 with no gap over 3s
  - await edge-1 has no endpoints
  - thaw the hub on edge-1
  - await all are clean

  # The kernel still accepts connections for a frozen kubelet, which is no reason to wait.
  - rebalance the workload
  - freeze the kubelet on edge-1
  - wait 1 eviction
  - wait 3 heartbeats
  - run on cloud kubectl get node edge-1 -o yaml | grep NodeLost
expect:
  - the pods on edge-2 are kept
