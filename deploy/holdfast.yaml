# Generated from the Helm chart by `make manifests`. docs/install.md says how to apply and remove it.
apiVersion: v1
kind: Namespace
metadata:
  name: holdfast-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: holdfast-ctrl
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
      app.kubernetes.io/component: controller
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl
  namespace: holdfast-system
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: nodepools.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: NodePool
    plural: nodepools
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.members
      name: Members
      type: integer
    - jsonPath: .status.connected
      name: Connected
      type: integer
    - jsonPath: .status.delegated
      name: Delegated
      type: integer
    - jsonPath: .status.silent
      name: Silent
      type: integer
    - jsonPath: .status.lost
      name: Lost
      type: integer
    - jsonPath: .status.leader
      name: Leader
      type: string
    - jsonPath: .status.mesh.state
      name: Mesh
      type: string
    - jsonPath: .status.spares.summary
      name: Spares
      type: string
    - jsonPath: .status.relayed
      name: Relayed
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.since
      name: Since
      type: date
    - jsonPath: .status.offlineReady
      name: Offline-Ready
      type: string
    - jsonPath: .status.ipam.used
      name: Used IPs
      priority: 1
      type: integer
    - jsonPath: .status.ipam.warm
      name: Warm IPs
      priority: 1
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The nodes of one site, which share a LAN and vouch for each other.
        properties:
          spec:
            default: {}
            description: The nodes of one site, which share a LAN and vouch for each
              other.
            properties:
              autonomy:
                description: Whether members keep their pods while the whole pool
                  is silent. True by default.
                nullable: true
                type: boolean
              fenceAfter:
                description: |-
                  How long after its loss a member is tainted out of service, which frees its StatefulSets'
                  pods and its volumes. If it still runs, two pods may then write to one volume. Never by default.
                maxLength: 28
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in days, hours, minutes and
                    seconds, such as 7d or 1h30m
                  rule: self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
                    && self.matches('[1-9]')
              images:
                description: Images that each member pulls and keeps, besides those
                  of its own pods.
                items:
                  maxLength: 512
                  minLength: 1
                  pattern: ^[^\s]+$
                  type: string
                maxItems: 100
                nullable: true
                type: array
              ipam:
                description: The addresses of the members' pods. Without it, Holdfast
                  leaves addresses alone.
                nullable: true
                properties:
                  coolDown:
                    description: How long a freed address rests before another pod
                      gets it. 30s by default.
                    maxLength: 21
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in hours, minutes and seconds, such
                        as 30s or 1m30s
                      rule: self != '' && self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
                  exclude:
                    description: 'What pods must not get: addresses, CIDR ranges,
                      or spans written FIRST-LAST.'
                    items:
                      maxLength: 93
                      type: string
                      x-kubernetes-validations:
                      - message: must be an address, a CIDR range, or FIRST-LAST such
                          as 192.168.8.1-192.168.8.99
                        rule: isCIDR(self) || isIP(self) || self.contains('-') &&
                          isIP(self.substring(0, self.indexOf('-')).trim()) && isIP(self.substring(self.indexOf('-')
                          + 1).trim()) && self.contains('.') != self.contains(':')
                    maxItems: 256
                    type: array
                  gateway:
                    description: |-
                      The router's address, or two for two ranges with a comma between them. By default, each
                      range's first address.
                    maxLength: 93
                    nullable: true
                    type: string
                  maxPerNode:
                    description: How many addresses of each family a node holds at
                      most. 110 by default.
                    format: int32
                    maximum: 1024
                    minimum: 1
                    nullable: true
                    type: integer
                  minimumIPTarget:
                    description: How many addresses each node holds at least, used
                      or not. 3 by default.
                    format: int32
                    maximum: 1024
                    minimum: 0
                    nullable: true
                    type: integer
                  ranges:
                    description: 'The subnets that pods get addresses in: IPv4, IPv6
                      or both.'
                    items:
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CIDR range of at least four addresses,
                          such as 192.168.8.0/24
                        rule: 'isCIDR(self) && cidr(self).prefixLength() <= (self.contains('':'')
                          ? 126 : 30)'
                    maxItems: 16
                    minItems: 1
                    type: array
                  warmIPTarget:
                    description: How many unused addresses each node keeps ready.
                      3 by default; 0 acts as 1.
                    format: int32
                    maximum: 1024
                    minimum: 0
                    nullable: true
                    type: integer
                required:
                - ranges
                type: object
                x-kubernetes-validations:
                - fieldPath: .gateway
                  message: must be an address inside one of the ranges, or two with
                    a comma between them
                  rule: '!has(self.gateway) || self.ranges.exists(r, !isCIDR(r)) ||
                    (!self.gateway.contains('','') || isIP(self.gateway.substring(0,
                    self.gateway.indexOf('','')).trim()) && self.ranges.exists(r,
                    cidr(r).containsIP(self.gateway.substring(0, self.gateway.indexOf('','')).trim())))
                    && isIP(self.gateway.substring(self.gateway.indexOf('','') + 1).trim())
                    && self.ranges.exists(r, cidr(r).containsIP(self.gateway.substring(self.gateway.indexOf('','')
                    + 1).trim()))'
                - fieldPath: .ranges
                  message: must not overlap
                  rule: self.ranges.all(r, !isCIDR(r) || self.ranges.exists_one(s,
                    isCIDR(s) && cidr(s).containsCIDR(r)))
              maxHold:
                description: The longest that the pool holds a member, such as `7d`
                  or `1h30m`. No limit by default.
                maxLength: 28
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in days, hours, minutes and
                    seconds, such as 7d or 1h30m
                  rule: self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
                    && self.matches('[1-9]')
              nodeSelector:
                description: Selects the members, in place of the pool label.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    maxProperties: 32
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: an empty selector would take every node; leave it out to
                    use the pool label
                  rule: has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions)
                    && size(self.matchExpressions) > 0
              relay:
                description: Whether a member whose uplink is down reaches the API
                  server through a peer. False by default.
                nullable: true
                type: boolean
              selfRegistration:
                description: |-
                  Whether a new node may join by registering with labels that `nodeSelector` matches. By
                  default such a registration is refused, and an administrator sets the labels.
                nullable: true
                type: boolean
              settle:
                description: How long a returning link must hold before the cloud's
                  changes apply. `1m` by default.
                maxLength: 28
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in days, hours, minutes and
                    seconds, such as 7d or 1h30m
                  rule: self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
                    && self.matches('[1-9]')
              sharedWatches:
                description: |-
                  Whether one member watches Services, EndpointSlices and Namespaces for all, who then believe
                  what it tells them. False by default.
                nullable: true
                type: boolean
              siteAccess:
                description: |-
                  What root on a member may do with `site.kubeconfig`: `none` nothing; `node`, the default,
                  anything with that node's pods, and list its peers'; `pool` anything with all members' pods.
                enum:
                - none
                - node
                - pool
                type: string
              siteRouting:
                description: |-
                  Whether hubs change the EndpointSlices that they serve, to follow the site's own failures
                  and the topology annotations of Services. True by default.
                nullable: true
                type: boolean
            type: object
          status:
            description: What the controller and the pool's leader report.
            nullable: true
            properties:
              conditions:
                description: '`Connected` and `OfflineReady`.'
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                nullable: true
                type: array
              connected:
                default: 0
                description: How many renew their own leases.
                format: int32
                type: integer
              credentialsExpire:
                description: When the first of its members' certificates expires.
                format: date-time
                nullable: true
                type: string
              delegated:
                default: 0
                description: How many are held because a peer renews their leases.
                format: int32
                type: integer
              epoch:
                default: 0
                description: Grows whenever a member, an address or a voter changes.
                format: int64
                type: integer
              evictions:
                description: The pods evicted from members that are away, signed so
                  that their peers can tell them.
                nullable: true
                properties:
                  certificate:
                    default: ""
                    description: The signer's certificate chain, in PEM.
                    type: string
                  signature:
                    default: ""
                    description: ECDSA over its SHA-256, in ASN.1 and base64.
                    type: string
                  statement:
                    default: ""
                    description: The JSON text that is signed.
                    type: string
                type: object
              holdEnds:
                description: When `maxHold` runs out for the first of its held members.
                format: date-time
                nullable: true
                type: string
              hubVersions:
                description: The releases of its hubs.
                items:
                  type: string
                nullable: true
                type: array
              ipam:
                description: The members' pod addresses, as they last reported them.
                nullable: true
                properties:
                  cooling:
                    default: 0
                    description: Freed too recently for another pod to get them.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  requested:
                    default: 0
                    description: Asked for and not granted yet.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  used:
                    default: 0
                    description: Assigned to pods.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  warm:
                    default: 0
                    description: Ready for new pods.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                type: object
              leader:
                description: The hub that last reported that it leads the pool.
                nullable: true
                type: string
              lost:
                default: 0
                description: How many are lost.
                format: int32
                type: integer
              members:
                default: 0
                description: How many members there are.
                format: int32
                type: integer
              mesh:
                description: Whether the members' hubs can reach each other.
                nullable: true
                properties:
                  message:
                    default: ""
                    description: What is broken, if anything.
                    type: string
                  state:
                    default: Whole
                    description: How it stands among the members that are not lost.
                    enum:
                    - Whole
                    - Forming
                    - Broken
                    type: string
                  unheard:
                    default: []
                    description: The members that some peer cannot hear.
                    items:
                      description: A member that some peer cannot hear.
                      properties:
                        by:
                          default: ""
                          description: 'A sign for each of `status.nodes`: `x` cannot
                            hear it, `?` has not yet, and `.` can.'
                          type: string
                        node:
                          default: ""
                          description: The Node's name.
                          type: string
                      type: object
                    type: array
                  version:
                    default: 0
                    description: The format of `unheard`.
                    format: uint32
                    minimum: 0
                    type: integer
                type: object
              nodes:
                default: []
                description: The members, by name.
                items:
                  description: One node of a pool.
                  properties:
                    addresses:
                      default: []
                      description: The Node's internal IP addresses, at which its
                        peers look for its hub.
                      items:
                        type: string
                      type: array
                    name:
                      default: ""
                      description: The Node's name.
                      type: string
                    voter:
                      default: false
                      description: Whether it votes in the pool's elections.
                      type: boolean
                  type: object
                type: array
              offlineReady:
                description: How many members would survive a reboot without the cloud,
                  such as `2/3`.
                nullable: true
                type: string
              outOfService:
                description: The members that have the out-of-service taint.
                items:
                  type: string
                nullable: true
                type: array
              outages:
                description: Its last ten outages, oldest first.
                items:
                  description: A time in which a site was not wholly connected.
                  properties:
                    began:
                      description: When the first member was missed.
                      format: date-time
                      type: string
                    ended:
                      description: Absent while it lasts.
                      format: date-time
                      nullable: true
                      type: string
                    lostNodes:
                      description: The members that were lost in it, up to ten.
                      items:
                        type: string
                      type: array
                    lostPods:
                      default: 0
                      description: The pods that those had, apart from DaemonSets'
                        and static ones.
                      format: int32
                      type: integer
                    state:
                      description: The worst state that it reached.
                      enum:
                      - Dark
                      - Degraded
                      - Recovering
                      - Connected
                      - Empty
                      type: string
                  required:
                  - began
                  - state
                  type: object
                nullable: true
                type: array
              relayed:
                description: The members that reach the cloud through a peer, such
                  as `edge-2 via edge-1`.
                nullable: true
                type: string
              silent:
                default: 0
                description: How many are held although nobody at the site renews
                  their leases.
                format: int32
                type: integer
              since:
                description: When that began.
                format: date-time
                nullable: true
                type: string
              siteLeases:
                description: The Leases that the pool decides.
                nullable: true
                properties:
                  grants:
                    default: []
                    description: The Namespaces, and the Leases that began in the
                      cloud.
                    items:
                      description: One hand-over.
                      properties:
                        claim:
                          default: ""
                          description: Names the hand-over.
                          type: string
                        key:
                          default: ""
                          description: A Namespace's name, or a Lease's `namespace/name`.
                          type: string
                        returning:
                          default: false
                          description: The cloud wants it back.
                          type: boolean
                        seed:
                          description: The Lease as it was handed over, in JSON.
                          nullable: true
                          type: string
                      type: object
                    type: array
                  serial:
                    default: 0
                    description: Grows with each change.
                    format: int64
                    type: integer
                  version:
                    default: 0
                    description: The format of this record.
                    format: uint32
                    minimum: 0
                    type: integer
                type: object
              spares:
                description: The spare pods, if any Deployment asks for some here.
                nullable: true
                properties:
                  summary:
                    default: ""
                    description: Both, such as `1/2`.
                    type: string
                  waiting:
                    default: 0
                    description: How many of those could start now.
                    format: int32
                    type: integer
                  wanted:
                    default: 0
                    description: How many its Deployments ask for.
                    format: int32
                    type: integer
                type: object
              state:
                description: How a site stands, worst first.
                enum:
                - Dark
                - Degraded
                - Recovering
                - Connected
                - Empty
                nullable: true
                type: string
              tieBreak:
                description: The cloud's vote in the log that decides them.
                nullable: true
                properties:
                  entry:
                    default: 0
                    description: That entry's index.
                    format: int64
                    type: integer
                  entryTerm:
                    default: 0
                    description: The term of the last entry that it has confirmed.
                    format: int64
                    type: integer
                  generation:
                    default: 0
                    description: Grows when the log is founded, or goes on without
                      a quorum.
                    format: int64
                    type: integer
                  term:
                    default: 0
                    description: The latest Raft term that the cloud was asked in.
                    format: int64
                    type: integer
                  version:
                    default: 0
                    description: The format of this record.
                    format: uint32
                    minimum: 0
                    type: integer
                  vote:
                    default: ""
                    description: The node that it has backed in that term.
                    type: string
                type: object
            type: object
        required:
        - spec
        title: NodePool
        type: object
        x-kubernetes-validations:
        - message: 'the name must fit in a label: at most 63 characters'
          rule: size(self.metadata.name) <= 63
    selectableFields:
    - jsonPath: .status.state
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: nodeaddresses.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: NodeAddresses
    plural: nodeaddresses
    singular: nodeaddresses
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .status.total.used
      name: Used
      type: integer
    - jsonPath: .status.total.warm
      name: Warm
      type: integer
    - jsonPath: .status.total.cooling
      name: Cooling
      type: integer
    - jsonPath: .status.total.requested
      name: Requested
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The pod addresses of the node of the same name. Only Holdfast
          writes it.
        properties:
          spec:
            description: What holdfast-ctrl grants the node of the same name.
            properties:
              granted:
                description: The node's addresses.
                items:
                  type: string
                type: array
              ipam:
                description: A copy of that pool's settings.
                nullable: true
                properties:
                  coolDown:
                    description: How long a freed address rests before another pod
                      gets it. 30s by default.
                    maxLength: 21
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in hours, minutes and seconds, such
                        as 30s or 1m30s
                      rule: self != '' && self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
                  exclude:
                    description: 'What pods must not get: addresses, CIDR ranges,
                      or spans written FIRST-LAST.'
                    items:
                      maxLength: 93
                      type: string
                      x-kubernetes-validations:
                      - message: must be an address, a CIDR range, or FIRST-LAST such
                          as 192.168.8.1-192.168.8.99
                        rule: isCIDR(self) || isIP(self) || self.contains('-') &&
                          isIP(self.substring(0, self.indexOf('-')).trim()) && isIP(self.substring(self.indexOf('-')
                          + 1).trim()) && self.contains('.') != self.contains(':')
                    maxItems: 256
                    type: array
                  gateway:
                    description: |-
                      The router's address, or two for two ranges with a comma between them. By default, each
                      range's first address.
                    maxLength: 93
                    nullable: true
                    type: string
                  maxPerNode:
                    description: How many addresses of each family a node holds at
                      most. 110 by default.
                    format: int32
                    maximum: 1024
                    minimum: 1
                    nullable: true
                    type: integer
                  minimumIPTarget:
                    description: How many addresses each node holds at least, used
                      or not. 3 by default.
                    format: int32
                    maximum: 1024
                    minimum: 0
                    nullable: true
                    type: integer
                  ranges:
                    description: 'The subnets that pods get addresses in: IPv4, IPv6
                      or both.'
                    items:
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CIDR range of at least four addresses,
                          such as 192.168.8.0/24
                        rule: 'isCIDR(self) && cidr(self).prefixLength() <= (self.contains('':'')
                          ? 126 : 30)'
                    maxItems: 16
                    minItems: 1
                    type: array
                  warmIPTarget:
                    description: How many unused addresses each node keeps ready.
                      3 by default; 0 acts as 1.
                    format: int32
                    maximum: 1024
                    minimum: 0
                    nullable: true
                    type: integer
                required:
                - ranges
                type: object
                x-kubernetes-validations:
                - fieldPath: .gateway
                  message: must be an address inside one of the ranges, or two with
                    a comma between them
                  rule: '!has(self.gateway) || self.ranges.exists(r, !isCIDR(r)) ||
                    (!self.gateway.contains('','') || isIP(self.gateway.substring(0,
                    self.gateway.indexOf('','')).trim()) && self.ranges.exists(r,
                    cidr(r).containsIP(self.gateway.substring(0, self.gateway.indexOf('','')).trim())))
                    && isIP(self.gateway.substring(self.gateway.indexOf('','') + 1).trim())
                    && self.ranges.exists(r, cidr(r).containsIP(self.gateway.substring(self.gateway.indexOf('','')
                    + 1).trim()))'
                - fieldPath: .ranges
                  message: must not overlap
                  rule: self.ranges.all(r, !isCIDR(r) || self.ranges.exists_one(s,
                    isCIDR(s) && cidr(s).containsCIDR(r)))
              offered:
                description: Set aside for the node, and granted once no other node
                  is seen to have them.
                items:
                  type: string
                type: array
              pool:
                description: The pool whose settings apply.
                nullable: true
                type: string
              warmIPv4Limit:
                description: The most warm IPv4 addresses that the node may keep while
                  the range is short.
                format: int32
                nullable: true
                type: integer
              warmIPv6Limit:
                description: The same for IPv6.
                format: int32
                nullable: true
                type: integer
            type: object
          status:
            description: What the node's hub reports.
            nullable: true
            properties:
              ipv4:
                default:
                  cooling: 0
                  requested: 0
                  used: 0
                  warm: 0
                description: The granted IPv4 addresses.
                properties:
                  cooling:
                    default: 0
                    description: Freed too recently for another pod to get them.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  requested:
                    default: 0
                    description: Asked for and not granted yet.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  used:
                    default: 0
                    description: Assigned to pods.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  warm:
                    default: 0
                    description: Ready for new pods.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                type: object
              ipv6:
                default:
                  cooling: 0
                  requested: 0
                  used: 0
                  warm: 0
                description: The granted IPv6 addresses.
                properties:
                  cooling:
                    default: 0
                    description: Freed too recently for another pod to get them.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  requested:
                    default: 0
                    description: Asked for and not granted yet.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  used:
                    default: 0
                    description: Assigned to pods.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  warm:
                    default: 0
                    description: Ready for new pods.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                type: object
              released:
                default: []
                description: Granted addresses that the hub has given up for good.
                items:
                  maxLength: 45
                  type: string
                maxItems: 8192
                type: array
              session:
                default: ""
                description: Changes when the hub starts, and tells it that a copy
                  of this object is not stale.
                maxLength: 64
                type: string
              total:
                default:
                  cooling: 0
                  requested: 0
                  used: 0
                  warm: 0
                description: The granted addresses of both families.
                properties:
                  cooling:
                    default: 0
                    description: Freed too recently for another pod to get them.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  requested:
                    default: 0
                    description: Asked for and not granted yet.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  used:
                    default: 0
                    description: Assigned to pods.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                  warm:
                    default: 0
                    description: Ready for new pods.
                    format: int32
                    maximum: 2000000000
                    minimum: 0
                    type: integer
                type: object
              ungranted:
                default: []
                description: Addresses that pods have although they are not granted,
                  as after the Node's deletion.
                items:
                  maxLength: 45
                  type: string
                maxItems: 8192
                type: array
              waiting:
                default: 0
                description: How many pods were refused an address and will ask again.
                format: int32
                maximum: 1024
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        title: NodeAddresses
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: leasereports.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: LeaseReport
    plural: leasereports
    singular: leasereport
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A pool's Leases, as one of its hubs last reported them. It has
          the pool's name.
        properties:
          spec:
            description: A pool's Leases, as one of its hubs last reported them. The
              controller copies them from here.
            properties:
              generation:
                description: That of the pool's log.
                format: int64
                type: integer
              leases:
                description: Its Leases.
                items:
                  description: One Lease of a report.
                  properties:
                    claim:
                      default: ""
                      description: The hand-over that it came by, or its UID at the
                        site if it began there.
                      type: string
                    doubted:
                      default: false
                      description: It may have missed renewals, and so cannot go back
                        to the cloud yet.
                      type: boolean
                    key:
                      default: ""
                      description: Its `namespace/name`.
                      type: string
                    object:
                      default: ""
                      description: The Lease, in JSON.
                      type: string
                  type: object
                type: array
              position:
                description: The latest resource version at the site.
                format: int64
                type: integer
              returned:
                description: Those of them that it has given up again.
                items:
                  type: string
                type: array
              serial:
                description: That of the `status.siteLeases` that the site goes by.
                format: int64
                type: integer
              taken:
                description: The claims that it has taken up.
                items:
                  type: string
                type: array
              version:
                description: The format of this record.
                format: uint32
                minimum: 0
                type: integer
            required:
            - generation
            - leases
            - position
            - returned
            - serial
            - taken
            - version
            type: object
        required:
        - spec
        title: LeaseReport
        type: object
        x-kubernetes-validations:
        - message: a later report is there already
          rule: self.spec.generation > oldSelf.spec.generation || self.spec.generation
            == oldSelf.spec.generation && self.spec.position >= oldSelf.spec.position
    served: true
    storage: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  - pods
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - nodes/status
  - pods/status
  verbs:
  - patch
- apiGroups:
  - holdfast.dev
  resources:
  - nodepools
  verbs:
  - list
  - watch
- apiGroups:
  - holdfast.dev
  resources:
  - nodepools/status
  verbs:
  - patch
- apiGroups:
  - certificates.k8s.io
  resources:
  - certificatesigningrequests
  verbs:
  - create
  - get
  - list
  - watch
- apiGroups:
  - certificates.k8s.io
  resources:
  - certificatesigningrequests/approval
  verbs:
  - patch
- apiGroups:
  - certificates.k8s.io
  resourceNames:
  - kubernetes.io/kube-apiserver-client
  - kubernetes.io/kubelet-serving
  resources:
  - signers
  verbs:
  - approve
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - holdfast-eviction-guard
  resources:
  - validatingwebhookconfigurations
  verbs:
  - get
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-site-leases
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - holdfast.dev
  resources:
  - leasereports
  verbs:
  - list
  - watch
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-standby
rules:
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - create
  - delete
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-workloads
rules:
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - apps
  resources:
  - controllerrevisions
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  - cronjobs
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-hub-startup-gates
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - patch
- apiGroups:
  - storage.k8s.io
  resources:
  - csinodes
  verbs:
  - list
  - watch
- apiGroups:
  - holdfast.dev
  resources:
  - nodeaddresses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - holdfast.dev
  resources:
  - nodeaddresses/status
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl-addresses
rules:
- apiGroups:
  - holdfast.dev
  resources:
  - nodeaddresses
  verbs:
  - list
  - watch
  - create
  - update
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-hub
rules:
- apiGroups:
  - holdfast.dev
  resources:
  - nodepools
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - holdfast.dev
  resources:
  - nodepools/status
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-ctrl
subjects:
- kind: ServiceAccount
  name: holdfast-ctrl
  namespace: holdfast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-site-leases
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-site-leases
subjects:
- kind: ServiceAccount
  name: holdfast-ctrl
  namespace: holdfast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-standby
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-standby
subjects:
- kind: ServiceAccount
  name: holdfast-ctrl
  namespace: holdfast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-workloads
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-workloads
subjects:
- kind: ServiceAccount
  name: holdfast-ctrl
  namespace: holdfast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-hub-startup-gates
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-hub-startup-gates
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: holdfast:hubs
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl-addresses
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-ctrl-addresses
subjects:
- kind: ServiceAccount
  name: holdfast-ctrl
  namespace: holdfast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-hub
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-hub
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: holdfast:hubs
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl
  namespace: kube-node-lease
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - roles
  - rolebindings
  verbs:
  - list
  - watch
  - create
  - update
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl
  namespace: holdfast-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - holdfast-ctrl
  resources:
  - leases
  verbs:
  - get
  - update
  - delete
- apiGroups:
  - ""
  resourceNames:
  - holdfast-webhook
  resources:
  - secrets
  verbs:
  - get
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl
  namespace: default
rules:
- apiGroups:
  - ""
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-site-dns
  namespace: kube-system
rules:
- apiGroups:
  - apps
  resourceNames:
  - coredns
  resources:
  - deployments
  verbs:
  - get
- apiGroups:
  - ""
  resourceNames:
  - kube-dns
  resources:
  - services
  verbs:
  - get
- apiGroups:
  - apps
  resourceNames:
  - holdfast-dns
  resources:
  - daemonsets
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resourceNames:
  - holdfast-dns
  resources:
  - services
  verbs:
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl
  namespace: kube-node-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-ctrl
subjects:
- kind: ServiceAccount
  name: holdfast-ctrl
  namespace: holdfast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl
  namespace: holdfast-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-ctrl
subjects:
- kind: ServiceAccount
  name: holdfast-ctrl
  namespace: holdfast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-ctrl
subjects:
- kind: ServiceAccount
  name: holdfast-ctrl
  namespace: holdfast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-site-dns
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-site-dns
subjects:
- kind: ServiceAccount
  name: holdfast-ctrl
  namespace: holdfast-system
---
apiVersion: v1
kind: Service
metadata:
  name: holdfast-ctrl
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/component: controller
spec:
  selector:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/component: controller
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: holdfast-ctrl
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: holdfast
    spec:
      serviceAccountName: holdfast-ctrl
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: holdfast.node-restriction.kubernetes.io/pool, operator: DoesNotExist}
                  - key: openyurt.io/is-edge-worker
                    operator: NotIn
                    values:
                    - "true"
                  - key: node-role.kubernetes.io/edge
                    operator: DoesNotExist
      priorityClassName: system-cluster-critical
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      # Replicas share a node only where no other would take them.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: holdfast
              app.kubernetes.io/component: controller
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: holdfast
              app.kubernetes.io/component: controller
      containers:
        - name: holdfast-ctrl
          image: "holdfast.local/holdfast-ctrl:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [holdfast-ctrl]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          args: ["run","--namespace=holdfast-system"]
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          # An eviction passes if the webhook does not answer, so a replica leaves the Service first.
          lifecycle:
            preStop:
              sleep: {seconds: 3}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-node-leases
spec:
  distinguisherMethod:
    type: ByUser
  matchingPrecedence: 410
  priorityLevelConfiguration:
    name: node-high
  rules:
  - resourceRules:
    - apiGroups:
      - coordination.k8s.io
      namespaces:
      - kube-node-lease
      resources:
      - leases
      verbs:
      - '*'
    subjects:
    - group:
        name: holdfast:hubs
      kind: Group
    - kind: ServiceAccount
      serviceAccount:
        name: holdfast-ctrl
        namespace: holdfast-system
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-election
spec:
  distinguisherMethod:
    type: ByUser
  matchingPrecedence: 420
  priorityLevelConfiguration:
    name: leader-election
  rules:
  - resourceRules:
    - apiGroups:
      - coordination.k8s.io
      namespaces:
      - '*'
      resources:
      - leases
      verbs:
      - '*'
    subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: holdfast-ctrl
        namespace: holdfast-system
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl
spec:
  distinguisherMethod:
    type: ByUser
  matchingPrecedence: 810
  priorityLevelConfiguration:
    name: workload-high
  rules:
  - resourceRules:
    - apiGroups:
      - '*'
      clusterScope: true
      namespaces:
      - '*'
      resources:
      - '*'
      verbs:
      - '*'
    subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: holdfast-ctrl
        namespace: holdfast-system
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-site-leases
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.namespace != 'kube-node-lease'
    name: not-a-nodes
  - expression: request.userInfo.username != 'system:serviceaccount:holdfast-system:holdfast-ctrl'
    name: not-by-the-controller
  matchConstraints:
    resourceRules:
    - apiGroups:
      - coordination.k8s.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - leases
  validations:
  - expression: '!variables.isDecidedAtSite || oldObject != null && object.?spec ==
      oldObject.?spec'
    message: a site decides this Lease (see the label holdfast.dev/site), so only
      that site's hubs can write it
    reason: Forbidden
  - expression: variables.claim == variables.oldClaim && (variables.claim == '' ||
      'holdfast.dev/site-lease' in object.metadata.?finalizers.orValue([]) || !('holdfast.dev/site-lease'
      in oldObject.metadata.?finalizers.orValue([])))
    message: only holdfast-ctrl changes holdfast.dev/site-claim and its finalizer;
      take the label holdfast.dev/site off instead
    reason: Forbidden
  variables:
  - expression: object.metadata.?annotations[?'holdfast.dev/site-claim'].orValue('')
    name: claim
  - expression: 'oldObject == null ? '''' : oldObject.metadata.?annotations[?''holdfast.dev/site-claim''].orValue('''')'
    name: oldClaim
  - expression: variables.oldClaim != '' || namespaceObject != null && namespaceObject.metadata.?annotations[?'holdfast.dev/site-claim'].hasValue()
    name: isDecidedAtSite
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl-leases
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username == 'system:serviceaccount:holdfast-system:holdfast-ctrl'
    name: by-the-controller
  - expression: request.namespace != 'kube-node-lease' && 'system:serviceaccount:'
      + request.namespace + ':holdfast-ctrl' != request.userInfo.username
    name: not-a-nodes-or-its-own
  matchConstraints:
    resourceRules:
    - apiGroups:
      - coordination.k8s.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - leases
  validations:
  - expression: oldObject != null && oldObject.metadata.?annotations[?'holdfast.dev/site-claim'].hasValue()
      || namespaceObject.metadata.?annotations[?'holdfast.dev/site-claim'].hasValue()
      || request.operation == 'UPDATE' && object.?spec == oldObject.?spec && oldObject.metadata.?labels[?'holdfast.dev/site'].hasValue()
    message: holdfast-ctrl may write only the Leases that a site decides
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-site-namespaces
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - namespaces
  validations:
  - expression: variables.isController || variables.annotations[?'holdfast.dev/site-claim']
      == variables.oldAnnotations[?'holdfast.dev/site-claim']
    message: only holdfast-ctrl changes holdfast.dev/site-claim; take the label holdfast.dev/site
      off instead
    reason: Forbidden
  - expression: '!variables.isController || (''holdfast.dev/site-claim'' in variables.oldAnnotations
      || oldObject.metadata.?labels[?''holdfast.dev/site''].hasValue()) && [variables.annotations,
      variables.oldAnnotations].all(annotations, annotations.all(key, key == ''holdfast.dev/site-claim''
      || variables.annotations[?key] == variables.oldAnnotations[?key])) && [''labels'',
      ''ownerReferences'', ''finalizers''].all(field, dyn(object.metadata)[?field]
      == dyn(oldObject.metadata)[?field])'
    message: holdfast-ctrl may change only holdfast.dev/site-claim, on a Namespace
      with the label holdfast.dev/site
    reason: Forbidden
  variables:
  - expression: request.userInfo.username == 'system:serviceaccount:holdfast-system:holdfast-ctrl'
    name: isController
  - expression: object.metadata.?annotations.orValue({})
    name: annotations
  - expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    name: oldAnnotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl-spares
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username == 'system:serviceaccount:holdfast-system:holdfast-ctrl'
    name: by-the-controller
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - DELETE
      resources:
      - pods
  validations:
  - expression: variables.pod.metadata.?labels[?'holdfast.dev/spare'].hasValue() &&
      variables.pod.metadata.name.contains('-spare-') && variables.pod.metadata.?ownerReferences.orValue([]).exists(owner,
      owner.kind == 'Deployment' && owner.?controller.orValue(false)) || object ==
      null && oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false)
      && (owner.kind == 'DaemonSet' || !oldObject.?status.?startTime.hasValue()))
    message: holdfast-ctrl may create only the spares of Deployments, and delete only
      those, the pods of DaemonSets, and pods with an owner that have not started
    reason: Forbidden
  - expression: object == null || request.dryRun || !has(object.spec.nodeName) &&
      (dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))).all(container,
      container.?env.orValue([]).exists(variable, variable.name == 'HOLDFAST_SPARE'
      && variable.?valueFrom.?configMapKeyRef.?name.orValue('') == 'holdfast-spare-is-waiting'
      && !variable.valueFrom.configMapKeyRef.?optional.orValue(false)))
    message: the scheduler must place a spare, and each of its containers must wait
      for its hub
    reason: Forbidden
  variables:
  - expression: 'dyn(object == null ? oldObject : object)'
    name: pod
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-spare-gate
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resourceNames:
      - holdfast-spare-is-waiting
      resources:
      - configmaps
  validations:
  - expression: "false"
    message: a ConfigMap of this name would start every spare pod in the namespace
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl-daemonsets
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username == 'system:serviceaccount:holdfast-system:holdfast-ctrl'
    name: by-the-controller
  - expression: request.namespace + '/' + request.name != 'kube-system/holdfast-dns'
    name: not-its-own
  matchConstraints:
    resourceRules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - daemonsets
  validations:
  - expression: '[''holdfast.dev/rollout'', ''holdfast.dev/original-strategy''].exists(key,
      oldObject.metadata.?annotations[?key].hasValue()) && object.spec.template ==
      oldObject.spec.template'
    message: holdfast-ctrl may change only the strategy of a DaemonSet with the annotation
      holdfast.dev/rollout
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-hub-leases
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username.startsWith('holdfast:hub:')
    name: by-a-hub
  matchConstraints:
    resourceRules:
    - apiGroups:
      - coordination.k8s.io
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - leases
  validations:
  - expression: '''holdfast:hub:'' + variables.annotations[?''holdfast.dev/delegated-by''].orValue('''')
      == request.userInfo.username'
    message: a hub must name its own node in holdfast.dev/delegated-by
    reason: Forbidden
  - expression: has(object.spec.renewTime) && variables.annotations[?'holdfast.dev/delegated-renew-time'].orValue('')
      == string(object.spec.renewTime)
    message: holdfast.dev/delegated-renew-time must equal spec.renewTime
    reason: Forbidden
  - expression: has(object.spec.renewTime) && timestamp(object.spec.renewTime) < timestamp('9000-01-01T00:00:00Z')
      && (!has(oldObject.spec.renewTime) || timestamp(object.spec.renewTime) > timestamp(oldObject.spec.renewTime))
    message: a hub must move spec.renewTime forward
    reason: Forbidden
  - expression: '[dyn(object.spec), dyn(oldObject.spec)].all(spec, spec.all(field,
      field == ''renewTime'' || dyn(object.spec)[?field] == dyn(oldObject.spec)[?field]))
      && [variables.annotations, variables.oldAnnotations].all(annotations, annotations.all(key,
      key in variables.delegation || variables.annotations[?key] == variables.oldAnnotations[?key]))
      && [''labels'', ''ownerReferences'', ''finalizers'', ''generateName''].all(field,
      dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])'
    message: a hub may change only spec.renewTime and the delegate annotations
    reason: Forbidden
  variables:
  - expression: '[''holdfast.dev/delegated-by'', ''holdfast.dev/delegated-renew-time'',
      ''holdfast.dev/unstarted-pods'']'
    name: delegation
  - expression: object.metadata.?annotations.orValue({})
    name: annotations
  - expression: oldObject.metadata.?annotations.orValue({})
    name: oldAnnotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-hub-pools
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username.startsWith('holdfast:hub:')
    name: by-a-hub
  matchConstraints:
    resourceRules:
    - apiGroups:
      - holdfast.dev
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - nodepools/status
  validations:
  - expression: variables.oldStatus.?nodes.orValue([]).exists(node, 'holdfast:hub:'
      + node.name == request.userInfo.username)
    message: a hub may report only to its own pool
    reason: Forbidden
  - expression: variables.status.?leader == variables.oldStatus.?leader || 'holdfast:hub:'
      + variables.status.?leader.orValue('') == request.userInfo.username
    message: a hub may name only its own node as status.leader
    reason: Forbidden
  - expression: variables.status.?tieBreak == variables.oldStatus.?tieBreak || has(variables.oldStatus.siteLeases)
      && 'holdfast:hub:' + variables.status.?tieBreak.?vote.orValue('') == request.userInfo.username
    message: a hub may win status.tieBreak only for its own node, and only in a pool
      with site Leases
    reason: Forbidden
  - expression: '[variables.status, variables.oldStatus].all(status, status.all(field,
      field in [''leader'', ''tieBreak''] || variables.status[?field] == variables.oldStatus[?field]))'
    message: a hub may change only status.leader and status.tieBreak
    reason: Forbidden
  variables:
  - expression: dyn(object).?status.orValue({})
    name: status
  - expression: dyn(oldObject).?status.orValue({})
    name: oldStatus
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-node-annotations
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username.startsWith('system:node:')
    name: by-a-node
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - nodes
      - nodes/status
      - pods
      - pods/status
  validations:
  - expression: '[''holdfast.dev/record'', ''holdfast.dev/pool'', ''holdfast.dev/lifted-tolerations'',
      ''holdfast.dev/spare-record'', ''holdfast.dev/autonomy'', ''node.beta.openyurt.io/autonomy'',
      ''apps.openyurt.io/binding'', ''node.openyurt.io/autonomy-duration''].all(key,
      variables.annotations[?key] == variables.oldAnnotations[?key])'
    message: a node may change neither its own autonomy nor the annotations of holdfast-ctrl
    reason: Forbidden
  variables:
  - expression: object.metadata.?annotations.orValue({})
    name: annotations
  - expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    name: oldAnnotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-node-membership
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: request.userInfo.username.startsWith('system:node:')
    name: by-a-node
  - expression: params != null && has(params.spec.nodeSelector)
    name: pool-has-a-selector
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - nodes
  paramKind:
    apiVersion: holdfast.dev/v1alpha1
    kind: NodePool
  validations:
  - expression: '!variables.selected || params.spec.?selfRegistration.orValue(false)'
    messageExpression: '''a node may not register into NodePool '' + params.metadata.name
      + ''; label it as an administrator, or set spec.selfRegistration on the pool'''
    reason: Forbidden
  variables:
  - expression: object.metadata.?labels.orValue({})
    name: labels
  - expression: params.spec.nodeSelector.?matchLabels.orValue({}).all(key, key in
      variables.labels && variables.labels[key] == params.spec.nodeSelector.matchLabels[key])
      && params.spec.nodeSelector.?matchExpressions.orValue([]).all(term, (term.key
      in variables.labels && (term.operator in ['Exists', 'DoesNotExist'] || variables.labels[term.key]
      in term.values)) == (term.operator in ['In', 'Exists']))
    name: selected
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-node-relabelling
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: request.userInfo.username.startsWith('system:node:') && object.metadata.?labels
      != oldObject.metadata.?labels
    name: a-node-changes-its-labels
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - nodes
      - nodes/status
  paramKind:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
  validations:
  - expression: size(variables.crossed) == 0
    messageExpression: '''a node may not join or leave NodePool '' + variables.crossed[0][0]
      + '' by changing its own labels'''
    reason: Forbidden
  variables:
  - expression: '[object, oldObject].map(node, node.metadata.?labels.orValue({}))'
    name: labels
  - expression: params.metadata.?annotations[?'holdfast.dev/selectors'].orValue('').split('\n')
      .map(line, line.split(' ')).filter(words, variables.labels.exists_one(labels,
      words.all(word, word == words[0] || [word.substring(1).split(',')].all(term,
      (term[0] in labels && (size(term) == 1 || (word + ',').contains(',' + labels[term[0]]
      + ','))) == word.startsWith('+')))))
    name: crossed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-node-deletion
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: request.userInfo.username.startsWith('system:serviceaccount:') ||
      request.userInfo.username.endsWith('controller-manager')
    name: by-a-controller
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - DELETE
      resources:
      - nodes
  validations:
  - expression: '!variables.held || variables.allowed.exists(name, name == request.userInfo.username)
      || oldObject.spec.?taints.orValue([]).exists(taint, taint.key == ''node.kubernetes.io/out-of-service'')'
    messageExpression: '''Holdfast holds node '' + oldObject.metadata.name + '': it
      is cut off, and its pods may be serving. '' + ''To end the hold, once the node
      is switched off: kubectl taint node '' + oldObject.metadata.name + '' node.kubernetes.io/out-of-service=nodeshutdown:NoExecute.
      To let this account delete held nodes, '' + ''add it to the chart value nodeDeleters.'''
    reason: Forbidden
  variables:
  - expression: '[]'
    name: allowed
  - expression: oldObject.metadata.?annotations[?'holdfast.dev/record'].orValue('')
    name: record
  - expression: variables.record.contains('"held/') || variables.record.contains('"returning"')
      && !oldObject.status.?conditions.orValue([]).exists(c, c.type == 'Ready' &&
      c.status == 'True')
    name: held
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-hub-taints
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username.startsWith('holdfast:hub:')
    name: by-a-hub
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - nodes
  validations:
  - expression: '''holdfast:hub:'' + object.metadata.name == request.userInfo.username'
    message: a hub may change only its own node
    reason: Forbidden
  - expression: size(variables.taints) <= size(variables.oldTaints) && variables.taints.all(taint,
      taint in variables.oldTaints)
    message: a hub may not add or alter a taint
    reason: Forbidden
  - expression: variables.oldTaints.all(taint, taint in variables.taints || taint.key
      == 'holdfast.dev/ip-not-ready' || taint.key.endsWith('/agent-not-ready') ||
      authorizer.group('holdfast.dev').resource('startuptaints').name(taint.key).check('remove').allowed())
    message: a hub may remove only startup taints
    reason: Forbidden
  - expression: '[dyn(object.spec), dyn(oldObject.spec)].all(spec, spec.all(field,
      field == ''taints'' || dyn(object.spec)[?field] == dyn(oldObject.spec)[?field]))
      && [''labels'', ''annotations'', ''ownerReferences'', ''finalizers'', ''generateName''].all(field,
      dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])'
    message: a hub may change nothing of its node but its taints
    reason: Forbidden
  variables:
  - expression: dyn(object.spec).?taints.orValue([])
    name: taints
  - expression: dyn(oldObject.spec).?taints.orValue([])
    name: oldTaints
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-node-addresses
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - holdfast.dev
      apiVersions:
      - '*'
      operations:
      - UPDATE
      - DELETE
      resources:
      - nodeaddresses
      - nodeaddresses/status
  validations:
  - expression: '!request.userInfo.username.startsWith(''holdfast:hub:'') || ''holdfast:hub:''
      + oldObject.metadata.name == request.userInfo.username'
    message: a hub may report only for its own node
    reason: Forbidden
  - expression: request.operation != 'DELETE' || size(dyn(oldObject.spec).?granted.orValue([]))
      == 0 || request.userInfo.username.matches('^system:serviceaccount:[^:]+:holdfast-ctrl$')
    message: the node may still use these addresses; delete the Node to free them
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-site-leases
spec:
  policyName: holdfast-site-leases
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl-leases
spec:
  policyName: holdfast-ctrl-leases
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-site-namespaces
spec:
  policyName: holdfast-site-namespaces
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl-spares
spec:
  policyName: holdfast-ctrl-spares
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-spare-gate
spec:
  policyName: holdfast-spare-gate
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-ctrl-daemonsets
spec:
  policyName: holdfast-ctrl-daemonsets
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-hub-leases
spec:
  policyName: holdfast-hub-leases
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-hub-pools
spec:
  policyName: holdfast-hub-pools
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-node-annotations
spec:
  policyName: holdfast-node-annotations
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-node-membership
spec:
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
  policyName: holdfast-node-membership
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-node-relabelling
spec:
  paramRef:
    name: holdfast-selectors
    namespace: kube-node-lease
    parameterNotFoundAction: Allow
  policyName: holdfast-node-relabelling
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-node-deletion
spec:
  policyName: holdfast-node-deletion
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-hub-taints
spec:
  policyName: holdfast-hub-taints
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  name: holdfast-node-addresses
spec:
  policyName: holdfast-node-addresses
  validationActions:
  - Deny
