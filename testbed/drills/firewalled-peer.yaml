version: 1
summary: A firewall closes a node's peer port; the pool says so, and the node is held when its uplink goes
topology:
  nodes: 3
steps:
  - "run on edge-2 nft 'add table inet site { chain input { type filter hook input priority 0; tcp dport 10270 drop; tcp sport 10270 drop; }; }'"
  - await on cloud kubectl get nodepool site-1 -o jsonpath={.status.mesh.message} | grep 'edge-2 is not heard by edge-1, edge-3'
  - run on cloud kubectl get nodepools | grep Broken
  - await on cloud kubectl get events --field-selector involvedObject.name=edge-2 | grep UnheardByPeers
  - await on edge-2 holdfast-hub doctor | grep 'cannot reach the hubs of edge-1, edge-3'
  - cut edge-2
  - await edge-2 is held
  # What the controller knew is in the pool's status.
  - restart ctrl
  - wait 1 eviction
  - await edge-2 is held
  - check the pods on all are kept

  # Once it has been heard again, its silence counts.
  - run on edge-2 nft delete table inet site
  - await edge-2 is delegated
  - await on cloud kubectl get nodepools | grep Forming
  - check the endpoints on all are kept
  - power off edge-2
  - await edge-2 has no endpoints
expect:
  - the pods on edge-1, edge-3 are kept
