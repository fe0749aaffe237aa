version: 1
summary: Kubelets log in by an exec plugin, and the cluster signs no client certificates; a peer delegates, and a node reboots in the dark
topology:
  nodes: 2
  real: [edge-1, edge-2]
  kubeadm: true
  login: exec
  signing: no-clients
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

  - kill ctrl
  - run on cloud kubectl get clusterroles,clusterrolebindings,secrets,daemonsets,services -A -o name | grep -E 'holdfast-(dns|hub-authority)|edge-1'
  - run on cloud holdfast-ctrl uninstall
  - await on cloud ! kubectl get clusterroles,clusterrolebindings,secrets,daemonsets,services -A -o name | grep -E 'holdfast-(dns|hub-authority)|edge-1'
  - await on edge-1 in-container web nslookup workload.$NAMESPACE.svc.cluster.local
expect:
  - the pods on all are never evicted
