version: 1
summary: Pods with a toleration of 0 s survive a hold and its end
topology:
  nodes: 3
workload:
  tolerationSeconds: 0
steps:
  - pick a follower as victim
  - cut victim
  - await victim is delegated
  - await on cloud kubectl get nodes -o jsonpath='{.items[*].spec.taints[*].effect}' | grep NoExecute
  - wait 5 heartbeats
  - heal victim
  - await all are clean
  - cut all
  - await all are held
  - await on cloud test "$(kubectl get nodes -o yaml | grep -c 'effect. NoExecute')" = 3
  - wait 5 heartbeats
  - heal all
  - await all are clean
  - wait 5 heartbeats
expect:
  - the pods on all are kept
  - the endpoints on all are kept
