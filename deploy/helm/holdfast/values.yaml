image:
  # Build deploy/Containerfile, push it, and name it here. A release's chart names its own image.
  repository: holdfast.local/holdfast-ctrl
  # By default, the chart's appVersion.
  tag: ""
  # Such as sha256:0123...; it replaces the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads, and all serve the eviction webhook.
replicas: 2

# What a node must meet to run the controller. A controller at an edge site would be cut off just
# when it is needed. The nodes that carry Holdfast's pool label are always excluded; add a rule
# here for the label of each NodePool that has a nodeSelector.
nodeRequirements:
  - {key: openyurt.io/is-edge-worker, operator: NotIn, values: ["true"]}
  - {key: node-role.kubernetes.io/edge, operator: DoesNotExist}
nodeSelector: {}
# In many edge clusters, the control plane's nodes are the only ones in the cloud.
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
priorityClassName: system-cluster-critical

# Memory grows with the number of pods, and a controller that is killed holds no node, so there is
# no limit by default.
resources:
  requests: {cpu: 100m, memory: 128Mi}

podAnnotations: {}
podLabels: {}
# More arguments for `holdfast-ctrl run`.
extraArgs: []
# More variables, such as {name: RUST_LOG, value: debug}.
extraEnv: []

# Whether `helm uninstall` leaves the custom resource definitions, and with them the NodePools.
keepCustomResources: false

# The Job that undoes all holds before an uninstall. `auto` has it only where Helm itself installs, as
# with Flux, and leaves it out of `helm template`, which Argo CD uses. Also `always` or `never`.
uninstallJob: auto

# The accounts that may delete a held Node, such as system:serviceaccount:kube-system:cluster-autoscaler.
nodeDeleters: []

# Whether each node with a hub runs a copy of the cluster's CoreDNS.
siteDNS: true

# Who signs hubs' certificates: `cluster`, or `holdfast` where the cluster signs no client
# certificates (EKS) or has another CA for them (k3s, RKE2).
hubSigner: cluster
