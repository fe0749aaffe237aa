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
              maxHold:
                description: The longest that the pool holds a member, such as `72h`
                  or `1h30m`. No limit by default.
                maxLength: 21
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in hours, minutes and seconds,
                    such as 72h or 1h30m
                  rule: self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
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
              selfRegistration:
                description: |-
                  Whether a new node may join by registering with labels that `nodeSelector` matches. By
                  default such a registration is refused, and an administrator sets the labels.
                nullable: true
                type: boolean
            type: object
          status:
            description: What the controller and the pool's leader report.
            nullable: true
            properties:
              connected:
                default: 0
                description: How many renew their own leases.
                format: int32
                type: integer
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
              silent:
                default: 0
                description: How many are held although nobody at the site renews
                  their leases.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: NodePool
        type: object
        x-kubernetes-validations:
        - message: 'the name must fit in a label: at most 63 characters'
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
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
  resources:
  - events
  verbs:
  - create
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
    message: a hub may change only spec.renewTime and the two delegate annotations
    reason: Forbidden
  variables:
  - expression: '[''holdfast.dev/delegated-by'', ''holdfast.dev/delegated-renew-time'']'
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
  - expression: '''holdfast:hub:'' + variables.status.?leader.orValue('''') == request.userInfo.username'
    message: a hub may name only its own node as status.leader
    reason: Forbidden
  - expression: '[variables.status, variables.oldStatus].all(status, status.all(field,
      field == ''leader'' || variables.status[?field] == variables.oldStatus[?field]))'
    message: a hub may change only status.leader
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
      ''holdfast.dev/autonomy'', ''node.beta.openyurt.io/autonomy'', ''apps.openyurt.io/binding'',
      ''node.openyurt.io/autonomy-duration''].all(key, variables.annotations[?key]
      == variables.oldAnnotations[?key])'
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
      - UPDATE
      resources:
      - nodes
      - nodes/status
  paramKind:
    apiVersion: holdfast.dev/v1alpha1
    kind: NodePool
  validations:
  - expression: oldObject == null || variables.selected[0] == variables.selected[1]
    messageExpression: '''a node may not join or leave NodePool '' + params.metadata.name
      + '' by changing its own labels'''
    reason: Forbidden
  - expression: oldObject != null || !variables.selected[0] || params.spec.?selfRegistration.orValue(false)
    messageExpression: '''a node may not register into NodePool '' + params.metadata.name
      + ''; label it as an administrator, or set spec.selfRegistration on the pool'''
    reason: Forbidden
  variables:
  - expression: '(oldObject == null ? [object] : [object, oldObject]) .map(node, node.metadata.?labels.orValue({}))
      .map(labels, params.spec.nodeSelector.?matchLabels.orValue({}).all(key, key
      in labels && labels[key] == params.spec.nodeSelector.matchLabels[key]) && params.spec.nodeSelector.?matchExpressions.orValue([]).all(term,
      (term.key in labels && (term.operator in [''Exists'', ''DoesNotExist''] || labels[term.key]
      in term.values)) == (term.operator in [''In'', ''Exists''])))'
    name: selected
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
