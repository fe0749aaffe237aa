version: 1
summary: Every site goes dark at once; the brake stops autonomy=false and maxHold from evicting
topology:
  nodes: 3
  pools:
    site-1: [edge-1]
    site-2: [edge-2]
    site-3: [edge-3]
steps:
  - configure site-1 with autonomy=false
  - configure site-2 with maxHold=5s
  - cut all
  - await on cloud test "$(kubectl get events --field-selector reason=EvictionBraked -o name | wc -l)" -ge 2
  - wait 1 grace
  - await all are held
  # The last sites to return are not lost for that.
  - heal edge-3
  - await edge-3 is ready
  - heal edge-2
  - await edge-2 is ready
  - wait 3 heartbeats
  - heal edge-1
  - await all are clean
expect:
  - the pods on all are kept
  - the endpoints on all are kept
