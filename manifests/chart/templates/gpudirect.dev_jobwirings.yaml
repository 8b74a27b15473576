---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    app.kubernetes.io/name: gpudirect
  name: jobwirings.gpudirect.dev
spec:
  group: gpudirect.dev
  names:
    kind: JobWiring
    listKind: JobWiringList
    plural: jobwirings
    singular: jobwiring
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.ownerReferences[0].kind
      name: Kind
      type: string
    - jsonPath: .metadata.ownerReferences[0].name
      name: Owner
      type: string
    - jsonPath: .spec.choices[-1:].machine
      name: Machine
      type: string
    - jsonPath: .spec.choices[-1:].stack
      name: Stack
      type: string
    - jsonPath: .spec.choices[-1:].pool
      name: Pool
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          JobWiring is the webhook's record of how a job's first pods were wired, so that its other pods get the same.
          It is named after the job's UID, and goes when the job does.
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
            description: JobWiringSpec is written by the webhook alone.
            properties:
              choices:
                description: Choices are in the order in which they were made. A job
                  has several if its templates ask for different things.
                items:
                  description: RecordedChoice is a JobChoice with the pods that it
                    binds.
                  properties:
                    attempt:
                      description: Attempt is a JobSet's restart attempt, or the revision
                        of a StatefulSet or LeaderWorkerSet. Pods of another choose
                        afresh.
                      maxLength: 63
                      type: string
                    dranet:
                      description: DRANET is set where the pod claimed its NICs.
                      type: boolean
                    gvnicNetwork:
                      type: string
                    machine:
                      type: string
                    networks:
                      description: Networks are those of the GPU NICs, in order, and
                        GVNICNetwork is that of an RDMA machine's second gVNIC.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    nvlinkOff:
                      description: NVLinkOff is set where the pod could not be given
                        a ComputeDomain. The job's later pods then get none either.
                      type: boolean
                    placement:
                      description: Placement is a digest of the pod's node selector
                        and affinity. It tells the pods of one template from another's.
                      type: string
                    pool:
                      description: Pool is the GPUPool, if there was one.
                      type: string
                    stack:
                      description: Stack is tcpx, tcpxo, rdma, nics, schedule or env.
                      type: string
                    time:
                      description: Time is when the choice was made.
                      format: date-time
                      type: string
                    zone:
                      description: Zone is that pool's, since another of its name
                        may take its place.
                      maxLength: 63
                      type: string
                  required:
                  - machine
                  - stack
                  - time
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              podSelector:
                description: PodSelector is a label selector that the job's pods match,
                  if they are known to share a label.
                maxLength: 512
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
