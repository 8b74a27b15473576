# Stored by commit f53361e in a sandbox.
apiVersion: gpudirect.dev/v1alpha1
kind: GPUPool
metadata:
  creationTimestamp: "2026-12-26T07:44:14Z"
  generation: 1
  name: a4x
  resourceVersion: "353"
  uid: 91836e2d-b8d2-429a-bfd4-f72d20beede4
spec:
  addressRange: 172.16.0.0/19
  capacity: Reservation
  deletionPolicy: Retain
  machineType: a4x
  maxNodes: 2
  provisioning: Eager
  reservation: block
  zone: us-central1-a
status:
  addressRange: 172.16.0.0/19
  conditions:
  - lastTransitionTime: "2026-12-26T07:44:15Z"
    message: no DaemonSet nccl-rdma-installer runs on nvidia-gb200 nodes, so GPUDirect
      will fail there; apply it from github.com/GoogleCloudPlatform/container-engine-accelerators
    observedGeneration: 1
    reason: Missing
    status: "False"
    type: InstallersHealthy
  - lastTransitionTime: "2026-12-26T07:44:15Z"
    message: 5 Networks are Ready
    observedGeneration: 1
    reason: Ready
    status: "True"
    type: NetworksReady
  - lastTransitionTime: "2026-12-26T07:44:15Z"
    message: node pool gpudirect-a4x can scale from zero
    observedGeneration: 1
    reason: Ready
    status: "True"
    type: NodePoolReady
  - lastTransitionTime: "2026-12-26T07:44:15Z"
    message: pods can be scheduled
    observedGeneration: 1
    reason: Ready
    status: "True"
    type: Ready
  nodeLimit: 18
  observedGeneration: 1
  wiring:
    gpus: 4
    gvnicNetwork: a4x-gvnic
    instanceType: a4x-highgpu-4g
    networks:
    - a4x-rdma-0
    - a4x-rdma-1
    - a4x-rdma-2
    - a4x-rdma-3
    nodeSelector:
      cloud.google.com/gke-nodepool: gpudirect-a4x
      cloud.google.com/reservation-name: block
      topology.kubernetes.io/zone: us-central1-a
