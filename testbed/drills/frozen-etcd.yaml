version: 1
summary: The cloud's etcd freezes; the hubs name the cause and answer from their caches
topology:
  nodes: 2
steps:
  - run on edge-1 kubectl get node $NODE
  - freeze etcd
  - run on edge-1 timeout 60 kubectl get node $NODE
  - await on all holdfast-hub status | grep -q 'Uplink *down .*etcd.* since'
  - thaw etcd
  - await a heartbeat from all
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
