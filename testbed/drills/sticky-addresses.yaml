version: 1
summary: Under the macvlan plugin a pod keeps its address through an offline reboot, and its Service works
topology:
  nodes: 1
  real: [edge-1]
  kubeadm: true
  newcomers:
    kubeletConfig:
      registerWithTaints:
        - {key: holdfast.dev/ip-not-ready, effect: NoSchedule}
    cniConfig:
      type: macvlan
      master: lan
      ipam: {type: holdfast-ipam, subnet: null, hostRoutes: [10.96.0.0/12]}
workload:
  manifests:
    - apiVersion: v1
      kind: Service
      metadata: {name: till}
      spec: {clusterIP: 10.96.0.80, selector: {app: till}, ports: [{port: 80}]}
    - apiVersion: v1
      kind: Pod
      metadata: {name: earlier}
      spec:
        nodeSelector: {kubernetes.io/hostname: edge-2}
        terminationGracePeriodSeconds: 0
        containers: [{name: earlier, image: "holdfast.local/busybox:1"}]
steps:
  # The pods share the site's LAN with the hosts.
  - run on cloud lan=$(kubectl get node edge-1 -o jsonpath={.status.addresses[0].address} | cut -d. -f1-3);
    kubectl patch nodepool site-1 --type merge -p '{"spec":{"ipam":{"ranges":["'$lan'.0/24"],"exclude":["'$lan'.0/25"],"coolDown":"1s"}}}'
  - add edge-2 to site-1

  # An earlier pod comes and goes, so that a fresh choice would not be the server's address.
  - await on edge-2 in-container earlier true
  - run on cloud kubectl -n $NAMESPACE run till -l app=till --image holdfast.local/kubectl:1
    --overrides '{"spec":{"nodeName":"edge-2","terminationGracePeriodSeconds":1,"containers":[{"name":"till","readinessProbe":{"httpGet":{"port":80},"periodSeconds":1}}]}}'
    --override-type strategic --command -- sh -c 'ip -4 -o address show eth0 | grep -o "inet [^ ]*" >/tmp/index.html; cat /proc/sys/kernel/random/uuid >/tmp/run; httpd -f -h /tmp'
  - await on edge-1 timeout 2 busybox wget -qO /run/address http://10.96.0.80; timeout 2 busybox wget -qO /run/first http://10.96.0.80/run
  - run on edge-2 in-container till kubectl version
  - run on cloud kubectl -n $NAMESPACE delete pod earlier
  # The other address is the DNS server's.
  - await on cloud kubectl get nodeaddresses edge-2 | grep -E 'site-1 +2 +3 +0 +0 '

  - cut all
  - reboot edge-2
  - await on edge-1 timeout 2 busybox wget -qO /run/second http://10.96.0.80/run; test "$(cat /run/first)" != "$(cat /run/second)"
  - run on edge-1 timeout 5 busybox wget -qO- http://10.96.0.80 | cmp - /run/address
  # It reaches the hub, and a Service by name.
  - await on edge-2 in-container till kubectl version
  - await on edge-2 in-container till timeout 3 wget -SO- workload 2>&1 | grep HTTP/

  # The sandbox alone restarts, still with no cloud.
  - run on edge-2 export CONTAINERD_NAMESPACE=k8s.io;
    for id in $(ctr containers list -q 'labels."io.cri-containerd.kind"==sandbox,labels."io.kubernetes.pod.name"==till'); do ctr tasks kill -s KILL $id || true; done
  - await on edge-1 timeout 2 busybox wget -qO /run/third http://10.96.0.80/run; test "$(cat /run/second)" != "$(cat /run/third)"
  - run on edge-1 timeout 5 busybox wget -qO- http://10.96.0.80 | cmp - /run/address
expect:
  - the pods on edge-1 are kept
  - the endpoints on edge-1 are kept
