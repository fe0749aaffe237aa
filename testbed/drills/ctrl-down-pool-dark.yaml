version: 1
summary: A pool goes dark with no controller; on its return it repairs the pods' readiness
topology:
  nodes: 3
workload:
  tolerationSeconds: 300
steps:
  - add an unready pod to edge-2
  - kill ctrl
  - cut all
  - await all have no endpoints
  - start ctrl
  - await all are held
  - await the workload is whole
  - wait 5 heartbeats
  - await the workload is whole
  - heal all
  - await all are clean
expect:
  - the pods on all are never evicted
  - the unready pods stay unready
