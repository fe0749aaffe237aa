version: 1
summary: An uplink has 64 kbit/s, a 1 s round trip and a deep queue, and carries a download; the node stays Ready
topology:
  nodes: 2
steps:
  - limit edge-2 to 64kbit/s
  - slow edge-2 to 1s with 0% loss
  # The kubelet and the hub each watch the Node.
  - run on cloud kubectl annotate node edge-2 filler=$(head -c 90000 /dev/urandom | base64 -w0)
  - wait 2 graces
  - heal all
  - await all are clean
expect:
  - all stay ready
  - the pods on all are kept
  - the endpoints on all are kept
targets:
  - the lease of all is renewed every 20s
