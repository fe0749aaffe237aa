version: 1
summary: kube-proxy and DNS work in the dark after kubeadm's upgrade, and directly on a node whose hub is uninstalled
topology:
  nodes: 2
  real: [edge-1, edge-2]
  kubeadm: true
  pools: {site-1: [edge-1], site-2: [edge-2]}
workload:
  tolerationSeconds: 300
  manifests:
    - apiVersion: v1
      kind: Pod
      metadata: {name: proxied}
      spec:
        nodeName: edge-1
        tolerations: [{operator: Exists}]
        containers:
          - name: proxied
            image: holdfast.local/kubectl:1
            # Nothing listens there.
            env: [{name: HTTPS_PROXY, value: "http://127.0.0.1:3128"}, {name: NO_PROXY, value: 10.96.0.0/12}]
steps:
  - await on edge-1 in-container proxied kubectl version

  - take edge-2 out of the pool
  - run on edge-2 holdfast-hub uninstall
  - await on cloud test -z "$(kubectl -n kube-system get pods -l k8s-app=holdfast-dns --field-selector spec.nodeName=edge-2 -o name)"
  - run on cloud kubectl -n kube-system patch deployment coredns -p '{"spec":{"template":{"spec":{"nodeSelector":{"kubernetes.io/hostname":"edge-2"}}}}}'
  - run on cloud kubectl -n $NAMESPACE create service clusterip later --tcp 80
  - await on edge-2 iptables-save | grep /later
  - await on edge-2 in-container web nslookup later.$NAMESPACE.svc.cluster.local

  - run on cloud kubeadm-add-ons; kubectl -n kube-system rollout restart daemonset kube-proxy
  - run on edge-1 kubeadm upgrade node --patches /etc/kubeadm --ignore-preflight-errors all; systemctl daemon-reload; systemctl restart kubelet
  - run on cloud kubectl -n kube-system rollout status daemonset kube-proxy --timeout 90s
  - await on edge-1 holdfast-hub doctor

  # The hub takes over the kubelet's proxy, and its exceptions.
  - >-
    run on edge-2 mkdir -p /etc/systemd/system/kubelet.service.d;
    printf '[Service]\nEnvironment=HTTPS_PROXY=http://127.0.0.1:3128 NO_PROXY=10.0.0.0/8\n' >/etc/systemd/system/kubelet.service.d/proxy.conf;
    systemctl daemon-reload; systemctl restart kubelet; holdfast-hub install
  - run on edge-2 grep -z HTTPS_PROXY=http://127.0.0.1:3128 /proc/$(systemctl show -P MainPID holdfast-hub)/environ

  # A later drop-in leads the kubelet past its hub.
  - >-
    run on edge-2 cd /etc/systemd/system/kubelet.service.d;
    printf '[Service]\nEnvironment=KUBELET_KUBECONFIG_ARGS=--kubeconfig=/etc/kubernetes/kubelet.conf\n' >95-vendor.conf;
    systemctl daemon-reload; systemctl restart kubelet
  - await on edge-2 holdfast-hub install 2>&1 | grep 'the kubelet bypasses it'

  - cut all
  - power off edge-2
  - reboot edge-1
  - await on edge-1 in-container web nslookup later.$NAMESPACE.svc.cluster.local
  - await on edge-1 in-container proxied kubectl version
expect:
  - the pods on edge-1 are never evicted
