version: 1
summary: Needed images outlast the kubelet's collection, and a pod that always pulls restarts offline, and pulls again online
topology:
  nodes: 1
  real: [edge-1]
  registry: true
steps:
  - >-
    run on cloud echo '{version: 0.1, storage: {inmemory: {}}, http: {addr: "10.0.0.1:5000"}}' >/run/registry.yml;
    docker-registry serve /run/registry.yml >/run/registry.log 2>&1 &
  - >-
    run on edge-1 mkdir -p /var/lib/registries/10.0.0.1:5000;
    echo '[host."http://10.0.0.1:5000"]' >/var/lib/registries/10.0.0.1:5000/hosts.toml
  - await on edge-1 ctr -n k8s.io images push --plain-http 10.0.0.1:5000/till:latest holdfast.local/busybox:1
  - run on edge-1 ctr -n k8s.io images push --plain-http 10.0.0.1:5000/tools:1 holdfast.local/kubectl:1
  - run on cloud kubectl -n $NAMESPACE run till --image 10.0.0.1:5000/till:latest
  - await on edge-1 in-container till true
  - await on cloud kubectl get nodepool site-1 -o 'jsonpath={.status.offlineReady}' | grep -x 1/1

  # The kubelet is told to collect all that it can. It takes an image that nobody has asked for.
  - run on cloud kubectl -n kube-system delete daemonset coredns
  - configure site-1 with images=["10.0.0.1:5000/tools:1","10.0.0.1:5000/absent:1"]
  - await on edge-1 ctr -n k8s.io images list | grep 'tools:1.*holdfast.dev/pinned'
  - await on cloud kubectl get nodepool site-1 -o yaml | tr -d '\n' | grep 'edge-1. images. .*absent:1'
  - configure site-1 with images=["10.0.0.1:5000/tools:1"]
  - await on edge-1 ! ctr -n k8s.io containers list | grep coredns
  - >-
    run on edge-1 config=$(tr '\0' '\n' </proc/$(pidof kubelet)/cmdline | sed -n 's/^--config=//p');
    sed -i 's/"imageGCHighThresholdPercent": *100/"imageGCHighThresholdPercent":1,"imageGCLowThresholdPercent":0/' $config;
    grep -q '"imageGCLowThresholdPercent":0' $config
  - restart the kubelet on edge-1
  # It collects every five minutes.
  - wait 280s
  - await on edge-1 ! ctr -n k8s.io images list | grep coredns
  - run on edge-1 ctr -n k8s.io images list | grep tools:1
  - await on cloud kubectl get nodepool site-1 -o 'jsonpath={.status.offlineReady}' | grep -x 1/1

  # The tag moves on.
  - run on edge-1 ctr -n k8s.io images push --plain-http 10.0.0.1:5000/till:latest 10.0.0.1:5000/tools:1
  - run on edge-1 in-container till touch /tmp/first-container
  - cut all
  - await all are held
  - run on edge-1 in-container till test -e /tmp/first-container
  - reboot edge-1
  - await on edge-1 in-container till sh -c 'test ! -e /tmp/first-container && ! which kubectl'
  - heal all
  - await all are clean
  - run on edge-1 in-container till sh -c '! which kubectl'
  - run on edge-1 holdfast-hub restart -n $NAMESPACE till
  - await on edge-1 in-container till which kubectl
  - configure site-1 with images=[]
  - run on cloud kubectl -n $NAMESPACE delete pod till --grace-period 1
  - await on edge-1 ! ctr -n k8s.io images list | grep 'tools:1.*pinned'
expect:
  - the service workload answers from edge-1 with no gap over 30s
