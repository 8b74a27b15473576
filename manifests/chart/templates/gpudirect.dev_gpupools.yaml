---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: gpupools.gpudirect.dev
spec:
  group: gpudirect.dev
  names:
    kind: GPUPool
    listKind: GPUPoolList
    plural: gpupools
    singular: gpupool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.machineType
      name: Machine
      type: string
    - jsonPath: .spec.zone
      name: Zone
      type: string
    - jsonPath: .spec.capacity
      name: Capacity
      type: string
    - jsonPath: .spec.maxNodes
      name: Max
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="InstallersHealthy")].reason
      name: Installers
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: GPUPool is permission to build a GPU node pool, and the networks
          that it needs.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              GPUPoolSpec is what may be built. Only minNodes, maxNodes, provisioning, priority, cordoned, namespaceSelector and
              deletionPolicy can always change.
            properties:
              addressRange:
                description: AddressRange is an IPv4 range, such as 192.168.0.0/19,
                  to divide evenly among the new subnets. The default is a free private
                  one.
                maxLength: 18
                pattern: ^([0-9]{1,3}\.){3}[0-9]{1,3}/[0-9]{1,2}$
                type: string
              capacity:
                default: OnDemand
                description: Capacity is how nodes are obtained. Not every machine
                  is sold in every way. Pods get the matching selector and toleration.
                enum:
                - OnDemand
                - Spot
                - Reservation
                - FlexStart
                - Queued
                type: string
              cordoned:
                description: Cordoned keeps new jobs from the pool. Jobs that have
                  begun on it still get their pods.
                type: boolean
              deletionPolicy:
                default: Retain
                description: DeletionPolicy is Retain, to keep what was built when
                  the GPUPool is deleted, or Delete.
                enum:
                - Retain
                - Delete
                type: string
              dranet:
                description: |-
                  DRANET has GKE make an RDMA machine's networks, and gives pods their NICs by a resource claim. A4X Max
                  has it without asking. It needs GKE 1.34.1-gke.2037000 or later, and does not work on a Shared VPC.
                type: boolean
              gpusPerNode:
                description: GPUsPerNode is for N1 machines, whose type does not fix
                  it.
                format: int32
                maximum: 1024
                minimum: 1
                type: integer
              machineType:
                description: MachineType is a name, alias or -nolssd type from `gpudirect
                  machines`. N1 needs a full type, and gpusPerNode.
                maxLength: 63
                minLength: 1
                type: string
              maxNodes:
                description: |-
                  MaxNodes is how far GKE's autoscaler may grow the pool. It also sizes the subnets, so it can later
                  grow only to status.nodeLimit.
                format: int32
                maximum: 15000
                minimum: 1
                type: integer
              minNodes:
                description: |-
                  MinNodes is how many nodes the pool is built with, and how far the autoscaler may shrink it.
                  The default is 0. Raising it later adds no node until a pod needs one.
                format: int32
                maximum: 15000
                minimum: 0
                type: integer
              namespaceSelector:
                description: |-
                  NamespaceSelector chooses the namespaces whose pods trigger the pool and are wired to it. The default is all.
                  It is not access control: any pod that tolerates the nodes' taints can scale a pool that exists.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: has at most 64 labels and 64 expressions, each of at most
                    1024 values; label the namespaces instead
                  rule: size(self.?matchLabels.orValue({})) <= 64 && (!has(self.matchExpressions)
                    || (size(self.matchExpressions) <= 64 && self.matchExpressions.all(e,
                    !has(e.values) || size(e.values) <= 1024)))
              networks:
                description: |-
                  Networks names existing Networks to use, in NIC order, so that none is created. For an RDMA machine
                  the first is that of the second gVNIC.
                items:
                  maxLength: 41
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              networksOnly:
                description: NetworksOnly leaves the node pool to someone else.
                type: boolean
              nodes:
                description: Nodes holds further settings of the nodes. It can change
                  until the node pool exists.
                properties:
                  bootDisk:
                    description: BootDisk describes each node's boot disk.
                    properties:
                      kmsKey:
                        description: |-
                          KMSKey is a customer-managed key, as projects/P/locations/L/keyRings/R/cryptoKeys/K. The policy
                          gcp.restrictNonCmekServices requires one. The default is the cluster's.
                        maxLength: 320
                        pattern: ^projects/[^/ ]+/locations/[^/ ]+/keyRings/[^/ ]+/cryptoKeys/[^/
                          ]+$
                        type: string
                      sizeGB:
                        description: SizeGB is the disk's size. The default is 100.
                        format: int32
                        maximum: 65536
                        minimum: 10
                        type: integer
                      type:
                        description: Type is a disk type such as pd-ssd. The default
                          is one that the machine takes.
                        maxLength: 63
                        pattern: ^[a-z][-a-z0-9]*$
                        type: string
                    type: object
                  compactPlacement:
                    description: |-
                      CompactPlacement puts the nodes close together. That makes NCCL faster, and nodes harder to get.
                      It does not work with Queued, and with FlexStart it works only on A3 Ultra and A4.
                    type: boolean
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels go on the nodes, for pods to select.
                    maxProperties: 32
                    type: object
                  localSSDs:
                    description: LocalSSDs describes each node's local SSDs.
                    properties:
                      count:
                        description: Count is for machines whose type does not fix
                          it, such as G2 and N1.
                        format: int32
                        maximum: 64
                        minimum: 1
                        type: integer
                      raw:
                        description: Raw leaves them as block devices, where they
                          otherwise back the pods' ephemeral storage.
                        type: boolean
                    type: object
                  placementPolicy:
                    description: |-
                      PlacementPolicy is the bare name of a resource policy in the cluster's project and region, such as a reservation's.
                      It takes the place of compactPlacement.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  resourceLabels:
                    additionalProperties:
                      type: string
                    description: ResourceLabels go on the VMs, and show in Google's
                      bills.
                    maxProperties: 32
                    type: object
                  secureBoot:
                    description: SecureBoot verifies what the nodes boot, as the policy
                      compute.requireShieldedVm requires. The default is the cluster's.
                    type: boolean
                  version:
                    description: Version is the GKE version that the nodes start with,
                      such as 1.34 or 1.34.5-gke.1153000. The default is the control
                      plane's.
                    maxLength: 63
                    pattern: ^[0-9]+\.[0-9]+(\.[0-9]+(-gke\.[0-9]+)?)?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set compactPlacement or placementPolicy, not both
                  rule: '!self.?compactPlacement.orValue(false) || !has(self.placementPolicy)'
              priority:
                description: Priority decides among the pools that fit a pod. The
                  highest wins, and then the oldest. The default is 0.
                format: int32
                maximum: 1000000
                minimum: -1000000
                type: integer
              provisioning:
                default: Lazy
                description: Provisioning is Lazy, to build when the first pod asks,
                  or Eager, to build at once.
                enum:
                - Lazy
                - Eager
                type: string
              reservation:
                description: |-
                  Reservation names the reservation to use, in the form
                  `[projects/PROJECT/reservations/]NAME[/reservationBlocks/BLOCK[/reservationSubBlocks/SUBBLOCK]]`.
                maxLength: 320
                pattern: ^(projects/[a-z0-9.:-]+/reservations/)?[a-z]([-a-z0-9]{0,61}[a-z0-9])?(/reservationBlocks/[-a-z0-9]+(/reservationSubBlocks/[-a-z0-9]+)?)?$
                type: string
              serviceAccount:
                description: |-
                  ServiceAccount is the email address of the nodes' Google service account. The default is Compute Engine's,
                  or the cluster's for auto-provisioned nodes if no node pool uses Compute Engine's.
                maxLength: 254
                pattern: ^[^@ ]+@[^@ ]+$
                type: string
              taints:
                description: Taints go on the nodes. Pods that are wired to the pool
                  tolerate them.
                items:
                  description: Taint is a node taint.
                  properties:
                    effect:
                      description: Effect says what happens to a pod that does not
                        tolerate the taint.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: Key is the taint's name.
                      maxLength: 316
                      minLength: 1
                      type: string
                    value:
                      description: Value may be empty.
                      maxLength: 63
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              zone:
                description: Zone is where the nodes go. It must be in the cluster's
                  region.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be a zone, such as us-central1-a
                  rule: self.matches('^[a-z]+-[a-z]+[0-9]+-[a-z0-9]+$')
            required:
            - machineType
            - maxNodes
            - zone
            type: object
            x-kubernetes-validations:
            - message: minNodes is above maxNodes
              rule: self.?minNodes.orValue(0) <= self.maxNodes
            - message: set reservation if, and only if, capacity is Reservation
              rule: (self.capacity == 'Reservation') == has(self.reservation)
            - message: addressRange is for new subnets, and a pool that names networks
                makes none; remove one of them
              rule: '!has(self.networks) || !has(self.addressRange)'
            - message: dranet cannot change; create another GPUPool
              rule: self.?dranet.orValue(false) == oldSelf.?dranet.orValue(false)
            - message: with dranet, GKE makes the networks; remove networks, networksOnly
                and addressRange
              rule: '!self.?dranet.orValue(false) || (!has(self.networks) && !has(self.addressRange)
                && !self.?networksOnly.orValue(false))'
            - message: machineType, gpusPerNode and zone cannot change; create another
                GPUPool
              rule: 'self.machineType == oldSelf.machineType && (has(self.gpusPerNode)
                ? has(oldSelf.gpusPerNode) && self.gpusPerNode == oldSelf.gpusPerNode
                : !has(oldSelf.gpusPerNode)) && self.zone == oldSelf.zone'
            - message: capacity and reservation cannot change; create another GPUPool
              rule: 'self.capacity == oldSelf.capacity && (has(self.reservation) ?
                has(oldSelf.reservation) && self.reservation == oldSelf.reservation
                : !has(oldSelf.reservation))'
            - message: networks, addressRange and networksOnly cannot change; create
                another GPUPool
              rule: '(has(self.networks) ? has(oldSelf.networks) && self.networks
                == oldSelf.networks : !has(oldSelf.networks)) && (has(self.addressRange)
                ? has(oldSelf.addressRange) && self.addressRange == oldSelf.addressRange
                : !has(oldSelf.addressRange)) && self.?networksOnly.orValue(false)
                == oldSelf.?networksOnly.orValue(false)'
            - message: serviceAccount and taints cannot change; create another GPUPool
              rule: '(has(self.serviceAccount) ? has(oldSelf.serviceAccount) && self.serviceAccount
                == oldSelf.serviceAccount : !has(oldSelf.serviceAccount)) && (has(self.taints)
                ? has(oldSelf.taints) && self.taints == oldSelf.taints : !has(oldSelf.taints))'
          status:
            description: GPUPoolStatus is the pool's state, and how its pods are wired.
            properties:
              addressRange:
                description: AddressRange is the range that the pool's subnets divide.
                type: string
              conditions:
                description: Conditions are NetworksReady, NodePoolReady, Ready and
                  InstallersHealthy, and at times ScaleUpFailed.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodeLimit:
                description: NodeLimit is the highest maxNodes that the subnets and
                  the machine allow.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              nodePool:
                description: NodePool is what was last seen of the node pool. It is
                  absent until the node pool can be used.
                properties:
                  appliedMinimum:
                    description: AppliedMinimum is the minimum last taken from the
                      spec. Any other on the node pool is an admin's, and stays.
                    format: int32
                    maximum: 15000
                    minimum: 0
                    type: integer
                  instanceGroups:
                    description: InstanceGroups are its names in the autoscaler's
                      status.
                    items:
                      type: string
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels are those that it gives its nodes, and so
                      those that a pod may select.
                    maxProperties: 1024
                    type: object
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status is about.
                format: int64
                type: integer
              recreations:
                description: Recreations counts the failed node pools that were deleted
                  to try again, since the last that worked.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              resources:
                description: Resources lists the kinds of thing that may exist with
                  this pool's mark. Each is listed before the first is made.
                items:
                  description: ResourceKind is a kind of thing that is built for a
                    pool.
                  maxLength: 63
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: set
              wiring:
                description: Wiring is what a pod needs to run on the pool. It is
                  absent while the spec is not valid.
                properties:
                  dranet:
                    description: DRANET is set where pods claim the GPU NICs, which
                      then have no Networks.
                    type: boolean
                  gpus:
                    description: GPUs is how many each node has.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  gvnicNetwork:
                    description: GVNICNetwork is that of an RDMA machine's second
                      gVNIC.
                    type: string
                  instanceType:
                    description: InstanceType is the nodes' machine type, with any
                      alias resolved.
                    type: string
                  networks:
                    description: Networks are those of the GPU NICs, in order.
                    items:
                      type: string
                    maxItems: 256
                    type: array
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: NodeSelector has the labels that the pool's pods
                      select.
                    maxProperties: 256
                    type: object
                  tolerations:
                    description: Tolerations are those that the pool's pods need.
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    maxItems: 256
                    type: array
                required:
                - gpus
                - instanceType
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name goes into the node pool's, so it must start with a letter
            and have at most 29 letters, digits and hyphens
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,27}[a-z0-9])?$')
        - message: maxNodes is above status.nodeLimit, the most that this pool's subnets
            or machine allow; create another GPUPool
          rule: self.spec.maxNodes <= oldSelf.spec.maxNodes || self.spec.maxNodes
            <= oldSelf.?status.?nodeLimit.orValue(self.spec.maxNodes)
        - message: nodes cannot change once the node pool exists; create another GPUPool
          rule: '(has(self.spec.nodes) ? has(oldSelf.spec.nodes) && self.spec.nodes
            == oldSelf.spec.nodes : !has(oldSelf.spec.nodes)) || !oldSelf.?status.?nodePool.hasValue()'
    served: true
    storage: true
    subresources:
      status: {}
