version: 1
summary: A cut-off node stays Ready through a peer, then through another, and returns to its own link
topology:
  nodes: 3
steps:
  - configure site-1 with relay=true
  - await on all test -e $(dirname $KUBECONFIG)/sharing
  - cut edge-2, edge-3
  - await on cloud kubectl get nodepool site-1 | grep 'edge-2, edge-3 via edge-1'
  - run on edge-3 holdfast-hub status | grep 'up through edge-1.*its own link is down'
  - run on edge-3 curl -s 127.0.0.1:10267/metrics | grep -x 'holdfast_hub_relayed{via="edge-1"} 1'
  - run on edge-1 holdfast-hub status | grep 'relays for edge-2, edge-3'
  - add an unready pod to edge-3
  - heal edge-2
  - await on cloud kubectl get nodepool site-1 -o 'jsonpath={.status.relayed}' | grep -x 'edge-3 via edge-1'
  - power off edge-1
  - await on cloud kubectl get node edge-3 -o yaml | grep 'edge-2 carries'
  - check edge-2, edge-3 stay ready
  - check the lease of edge-2, edge-3 is renewed every 4 heartbeats

  # With no peer to carry it, it is held. It remembers the setting through a reboot.
  - cut edge-2
  - await edge-2, edge-3 are held
  - reboot edge-3
  - heal edge-2
  - await edge-3 is ready
  - configure site-1 with relay=false
  - await edge-3 is delegated
expect:
  - the pods on edge-2, edge-3 are never evicted
