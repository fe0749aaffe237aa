version: 1
summary: The leader finds its own kubelet dead; a hub that thaws takes no old request for proof of life
topology:
  nodes: 3
steps:
  - pick the leader as chief
  - kill the kubelet on chief
  - await on chief holdfast-hub status | grep "$NODE.*dead"
  - start the kubelet on chief
  - await all are clean
  - await the workload is whole

  - pick a follower as victim
  - freeze the hub on victim
  - wait 2 heartbeats
  - kill the kubelet on victim
  - await victim has no endpoints
  - run on cloud kubectl -n kube-node-lease get leases -o jsonpath='{range .items[?(@.metadata.annotations.holdfast\.dev/delegated-by)]}{.spec.renewTime}{end}' | tee /run/before | grep Z
  - thaw the hub on victim
  - wait 4 heartbeats
  - run on cloud kubectl -n kube-node-lease get leases -o jsonpath='{range .items[?(@.metadata.annotations.holdfast\.dev/delegated-by)]}{.spec.renewTime}{end}' | cmp /run/before
expect:
  - the pods on others are kept
