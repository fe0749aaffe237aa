version: 1
summary: The uplink of a real node is cut; a peer renews the lease and the container runs on
topology:
  nodes: 3
  real: [edge-1]
workload:
  manifests:
    # The pods of the other two nodes have no containers.
    - apiVersion: v1
      kind: Service
      metadata: {name: own-workload}
      spec: {selector: {app: workload}, internalTrafficPolicy: Local, ports: [{port: 80, targetPort: 8080}]}
steps:
  - run on edge-1 in-container web touch /tmp/first-container
  - cut edge-1
  - await edge-1 is delegated
  - wait 3 evictions
  - await edge-1 is delegated
  - heal edge-1
  - await all are clean
  - run on edge-1 in-container web test -e /tmp/first-container
expect:
  - the pods on all are kept
  - the endpoints on all are kept
  - edge-2, edge-3 stay ready
  - the service own-workload answers from edge-1 with no gap over 5s
targets:
  - the lease of all is renewed every 20s
