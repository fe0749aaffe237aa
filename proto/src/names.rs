//! Labels, annotations, subjects and ports. All of them are public and never change.

/// The namespace that holds the nodes' leases.
pub const LEASE_NAMESPACE: &str = "kube-node-lease";

/// Node label: the pool that the node belongs to. A node cannot set it on itself.
pub const POOL_LABEL: &str = "holdfast.node-restriction.kubernetes.io/pool";
/// Node annotation: the node's pool, where a `nodeSelector` chose it and [`POOL_LABEL`] does not
/// say so. It tells the hub which `NodePool` to read, and grants nothing.
pub const POOL_ANNOTATION: &str = "holdfast.dev/pool";
/// Node label: `"true"` where `holdfast-hub install` has run. It places the site's DNS servers.
pub const HUB_LABEL: &str = "holdfast.dev/hub";
/// Node annotation: keep the node's pods while it is silent, for ever (`"true"`) or for a duration.
pub const AUTONOMY: &str = "holdfast.dev/autonomy";
/// Node annotation: the controller's record of a hold or a loss, there until all is undone.
pub const NODE_RECORD: &str = "holdfast.dev/record";
/// Pod annotation: the time limits that the controller lifted from its tolerations.
pub const LIFTED_TOLERATIONS: &str = "holdfast.dev/lifted-tolerations";

/// Service annotation: serve its clients only the endpoints in their `pool`, or on their `node`.
pub const TOPOLOGY: &str = "holdfast.dev/topology";
/// OpenYurt's Service annotation to the same effect as [`TOPOLOGY`].
pub const OPENYURT_TOPOLOGY: &str = "openyurt.io/topologyKeys";

/// Lease annotation: who renewed the lease in the node's place.
pub const DELEGATED_BY: &str = "holdfast.dev/delegated-by";
/// Lease annotation: [`DELEGATED_BY`] counts only while this equals `spec.renewTime`.
pub const DELEGATED_RENEW_TIME: &str = "holdfast.dev/delegated-renew-time";
/// Lease annotation on a peer's renewal: the UIDs of the pods that have reached the node and have no
/// `startTime` there, joined by commas; then a space and that renewal's `spec.renewTime`.
pub const UNSTARTED_PODS: &str = "holdfast.dev/unstarted-pods";
/// The value of [`DELEGATED_BY`] when the controller is the delegate.
pub const CLOUD_DELEGATE: &str = "cloud-ctrl";
/// Lease annotation on a node's own renewal: its hub cannot delegate, for the reason given, so the
/// renewal is no evidence against a silent peer.
pub const NO_WITNESS: &str = "holdfast.dev/no-witness";
/// Lease annotation on a node's own renewal: comma-separated peers that its hub knows to be alive
/// and has not been able to delegate for.
pub const ALIVE_PEERS: &str = "holdfast.dev/alive-peers";
/// Lease annotation on a node's own renewal: which peers its hub can hear, a space, and the
/// `renewTime` for which alone that counts.
pub const HEARS: &str = "holdfast.dev/hears";
/// The value of [`NO_WITNESS`] that the controller leaves on a lease, for a hub to remove.
pub const NO_HUB_SEEN: &str = "no hub has renewed this lease";
/// The value of [`NO_WITNESS`] where [`HEARS`] says against which peers the renewal does count.
pub const CALLS_SOME: &str = "the hub calls only some of its peers";

/// Node taint: the node is held, and cannot be marked NotReady yet.
pub const HELD_TAINT: &str = "holdfast.dev/held";

/// Reason on a held node's `Ready` condition: a peer renews its lease.
pub const REASON_HEARTBEAT_DELEGATED: &str = "HeartbeatDelegated";
/// Reason on a held node's `Ready` condition: nothing shows whether it is alive.
pub const REASON_POOL_DISCONNECTED: &str = "PoolDisconnected";
/// Reason on a held node's `Ready` condition: only its own autonomy keeps its pods.
pub const REASON_NODE_AUTONOMY: &str = "NodeAutonomy";
/// Reason on a lost node's `Ready` condition.
pub const REASON_NODE_LOST: &str = "NodeLost";

/// A node's user name is this and the node's name.
pub const NODE_USER_PREFIX: &str = "system:node:";
/// The group of all nodes.
pub const NODES_GROUP: &str = "system:nodes";
/// A hub's user name is this and its node's name.
pub const HUB_USER_PREFIX: &str = "holdfast:hub:";
/// The group of all hubs, and the only one in a hub's certificate.
pub const HUBS_GROUP: &str = "holdfast:hubs";
/// The name in the certificate with which the controller signs eviction notices.
pub const NOTARY_USER: &str = "holdfast:notary";
/// Label on the CertificateSigningRequests that hubs file; the controller looks at no others.
pub const CERTIFICATE_LABEL: &str = "holdfast.dev/certificate";
/// The value of [`CERTIFICATE_LABEL`] for a hub's own identity.
pub const CERTIFICATE_IDENTITY: &str = "identity";
/// The value of [`CERTIFICATE_LABEL`] for the certificate that a hub serves to pods.
pub const CERTIFICATE_SERVING: &str = "serving";
/// The signer of hub identities.
pub const IDENTITY_SIGNER: &str = "kubernetes.io/kube-apiserver-client";
/// The signer of the certificates that hubs serve to pods.
pub const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";

/// Response header on an answer from the cache, with the age of the data.
pub const CACHE_HEADER: &str = "x-holdfast-cache";

/// The hub's port for the kubelet.
pub const KUBELET_PORT: u16 = 10261;
/// The hub's port for health and metrics.
pub const ADMIN_PORT: u16 = 10267;
/// The hub's port for pods.
pub const PODS_PORT: u16 = 10268;
/// The hub's port for its peers.
pub const PEER_PORT: u16 = 10270;

/// Node taint: the node has no addresses for new pods. Its hub removes it once it has.
pub const IP_NOT_READY_TAINT: &str = "holdfast.dev/ip-not-ready";
/// The value of [`IP_NOT_READY_TAINT`] where the controller set it, because addresses ran out.
pub const IP_EXHAUSTED: &str = "exhausted";
/// Node condition: no startup taint waits for a CSI driver.
pub const CSI_DRIVERS_READY: &str = "CSIDriversReady";
/// Node condition: the node has addresses for new pods.
pub const WARM_IP_READY: &str = "WarmIPReady";

/// The DaemonSet, the Service and the `k8s-app` label of the sites' DNS servers, in `kube-system`.
pub const SITE_DNS: &str = "holdfast-dns";
/// The signer of kubelets' client certificates.
pub const KUBELET_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
/// The signer of hubs' certificates where the cluster's own will not do.
pub const OWN_SIGNER: &str = "holdfast.dev/hub";
/// The common name of that signer's authority.
pub const OWN_AUTHORITY: &str = "holdfast hubs";
/// The reason with which the controller denies a request that should go to [`OWN_SIGNER`].
pub const REASON_USE_OWN_SIGNER: &str = "UseHoldfastSigner";
/// Where pods of a cluster with IPv6 Services reach their hub.
pub const PODS_ADDRESS_V6: std::net::Ipv6Addr =
    std::net::Ipv6Addr::new(0xfd68, 0x6f6c, 0x6466, 0, 0, 0, 0, 1);
/// Where other pods do, by default.
pub const PODS_ADDRESS: std::net::Ipv4Addr = std::net::Ipv4Addr::new(169, 254, 2, 1);

/// Label on a Lease or its Namespace: the pool that is to decide it.
pub const SITE_LABEL: &str = "holdfast.dev/site";
/// Annotation on a Lease or a Namespace: the controller's record of its hand-over to a pool.
pub const SITE_CLAIM: &str = "holdfast.dev/site-claim";
/// Finalizer on a Lease: its pool has yet to give it up.
pub const SITE_FINALIZER: &str = "holdfast.dev/site-lease";

/// Deployment annotation: how many spare pods it keeps in each pool where it has pods.
pub const STANDBY: &str = "holdfast.dev/standby";
/// Pod label: it is a spare in this pool.
pub const SPARE_LABEL: &str = "holdfast.dev/spare";
/// Pod annotation: what a spare stands in for.
pub const SPARE_RECORD: &str = "holdfast.dev/spare-record";
/// What a spare's name has after that of its Deployment.
pub const SPARE_INFIX: &str = "-spare-";
/// The ConfigMap that each container of a spare needs, and that never exists.
pub const SPARE_GATE: &str = "holdfast-spare-is-waiting";
/// The variable through which it needs that.
pub const SPARE_GATE_VARIABLE: &str = "HOLDFAST_SPARE";
/// The image that the kubelet is shown for a spare that has been stopped. No registry has it.
pub const STOPPED_SPARE_IMAGE: &str = "holdfast.invalid/stopped-spare:1";

/// The condition of a Node whose API traffic a peer carries. Its message begins with that peer's name.
pub const UPLINK_RELAYED: &str = "UplinkRelayed";

/// The condition of a Node that says whether it would survive a reboot without the cloud.
pub const OFFLINE_READY: &str = "OfflineReady";
/// Annotation on a DaemonSet whose rollouts pass over held nodes, with the value [`SKIP_HELD`].
pub const ROLLOUT: &str = "holdfast.dev/rollout";
/// The value of [`ROLLOUT`].
pub const SKIP_HELD: &str = "skip-held";
/// Annotation on a DaemonSet whose update strategy the controller has changed: the type that it had.
pub const ORIGINAL_STRATEGY: &str = "holdfast.dev/original-strategy";
/// The value of an out-of-service taint that the controller has set for `spec.fenceAfter`.
pub const FENCED: &str = "holdfast-fence";
