version: 1
summary: Kubelets log in with a token; a peer delegates, and a node reboots in the dark
topology:
  nodes: 2
  real: [edge-1, edge-2]
  kubeadm: true
  login: token
workload:
  tolerationSeconds: 300
steps:
  - await on all holdfast-hub doctor
  - cut edge-1
  - await edge-1 is delegated by edge-2
  - cut edge-2
  - reboot edge-1
  - await on edge-1 in-container web nslookup workload.$NAMESPACE.svc.cluster.local
  - await on edge-1 holdfast-hub status | grep -E '^edge-2 .* alive'
  # Any short-lived token has expired by then.
  - wait 30s
  - heal all
  - await all are clean
  - await the workload is whole
  - await on all holdfast-hub doctor
expect:
  - the pods on all are never evicted
