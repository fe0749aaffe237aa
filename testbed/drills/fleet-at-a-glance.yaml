version: 1
summary: kubectl and its plugin say which site is dark, why a node is held, and what an outage cost
topology:
  nodes: 4
  pools: {site-1: [edge-1, edge-2], site-2: [edge-3, edge-4]}
steps:
  - configure site-2 with maxHold=7d
  - run on cloud timeout 300 kubectl holdfast sites --watch >/run/watched 2>&1 &
  - cut site-2
  - await site-2 are held
  - await on cloud kubectl get nodepools --field-selector status.state=Dark -o name | grep -x '.*/site-2'
  - await on cloud kubectl get nodepool site-2 -o 'jsonpath=<{.status.leader}>' | grep -x '<>'
  - await on cloud kubectl events --for nodepool/site-2 | grep 'Warning *SiteDark'
  - run on cloud kubectl holdfast sites | sed -n 2p | grep '^site-2 *Dark .* 0/2 *6d '
  - run on cloud kubectl holdfast sites --field-selector status.state=Connected -o json | grep '"name"' | grep -x '.*"site-1",'
  - run on cloud kubectl holdfast sites -l no=such | wc -l | grep -x 1
  - await on cloud grep '^site-2 *Dark' /run/watched
  - await on cloud kubectl holdfast sites | grep '^site-1 *Connected .* 36[45]d *[0-2]/2 *[0-9]'
  - run on cloud curl -s 127.0.0.1:8080/metrics | grep -x 'holdfast_ctrl_pool_state{pool="site-2",state="Dark"} 1'
  - run on cloud kubectl holdfast explain edge-3 | tr '\n' ' ' | grep 'Verdict *Held.*holdfast-ctrl.*evicted from .*, in 6d'
  - run on cloud ! kubectl holdfast release edge-1 --yes
  - run on cloud echo no | kubectl holdfast release edge-4 2>&1 | tr '\n' ' ' | grep 'these 1 pods.*ReplicaSet/workload.*nothing was changed'
  - check the pods on all are kept
  - run on cloud echo edge-4 | kubectl holdfast release edge-4
  - await edge-4 is evicted
  - heal edge-3
  - await on cloud kubectl holdfast outages site-2 | grep '^site-2 .*[0-9]s *Dark *edge-4 with 1 pods'
expect:
  - the pods on edge-1, edge-2, edge-3 are kept
