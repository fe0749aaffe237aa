## The Holdfast hub's configuration. Lines with a single # show the defaults.
## Relative paths start at this file's folder. After a change: systemctl restart holdfast-hub
version: 1

## The kubeconfig that the kubelet used before it had a hub. The hub never changes it.
kubeconfig: /etc/kubernetes/kubelet.conf

## A client certificate must agree with it. Without one, the default is the kubelet's own.
#nodeName: null

## The API server's addresses, such as https://api.example.com:6443. Empty means the kubeconfig's.
#servers: []

## The cache, the certificates and the pool's state. It must outlast a reboot.
## Set this and listen.kubelet before `holdfast-hub install`.
#stateDir: /var/lib/holdfast

#listen:
##  For the kubelet.
#  kubelet: 127.0.0.1:10261
##  For pods such as kube-proxy and CoreDNS, or off. holdfast-hub-address.service adds the address.
#  pods: 169.254.2.1:10268
##  Health, metrics and status, with no authentication.
#  admin: 127.0.0.1:10267
##  For the pool's other hubs, which must all use the same port.
#  peers: "[::]:10270"
##  No TLS, and the node's rights for every local process. Only for clients that need it.
#  plainHttp: off

#cache:
##  After compression.
#  maxSizeMiB: 128
##  A file with the secret that encrypts the cache. By default the hub keeps one in stateDir.
#  keyFile: null

#csi:
##  Where the kubelet looks for the sockets of its plugins.
#  registrationDir: /var/lib/kubelet/plugins_registry
##  Startup taints other than <driver>/agent-not-ready, each with the driver that it waits for.
#  taints: {}
##  Drivers that are not ready until the CSINode has a volume count for them.
#  requireVolumeCount: []

#ipam:
##  For the CNI plugin's socket. A reboot must empty it, and the unit must let the hub write to it.
#  runDir: /run/holdfast
