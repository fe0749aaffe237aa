version: 1
summary: A lost node returns before its pod is evicted; the pod turns ready and stays so
topology:
  nodes: 2
  real: [edge-1]
  # Outside a pool nothing waits for the link to settle, so the kubelet sees its pod at once.
  pools: {}
workload:
  tolerationSeconds: 600
steps:
  - annotate edge-1 with holdfast.dev/autonomy=5s
  - cut edge-1
  - await edge-1 has no endpoints
  - heal edge-1
  - await edge-1 is clean
  - await edge-1 has endpoints
expect:
  - the pods on edge-1 turn unready once
  - the pods on edge-1 are never evicted
