# Stored by commit f53361e in a sandbox.
apiVersion: gpudirect.dev/v1alpha1
kind: GPUPool
metadata:
  annotations:
    gpudirect.dev/demanded: "2026-12-26T07:44:13Z"
  creationTimestamp: "2026-12-26T07:44:13Z"
  finalizers:
  - gpudirect.dev/teardown
  generation: 1
  name: high
  resourceVersion: "297"
  uid: 1edf1df2-ea38-4044-8650-b167e6ac3283
spec:
  capacity: Spot
  deletionPolicy: Delete
  machineType: a3-high
  maxNodes: 2
  namespaceSelector:
    matchLabels:
      team: a
  provisioning: Lazy
  serviceAccount: nodes@example-project.iam.gserviceaccount.com
  taints:
  - effect: NoSchedule
    key: team
    value: a
  zone: us-central1-a
status:
  addressRange: 192.168.16.0/20
  conditions:
  - lastTransitionTime: "2026-12-26T07:44:13Z"
    message: no DaemonSet nccl-tcpx-installer runs on nvidia-h100-80gb nodes, so GPUDirect
      will fail there; apply it from github.com/GoogleCloudPlatform/container-engine-accelerators
    observedGeneration: 1
    reason: Missing
    status: "False"
    type: InstallersHealthy
  - lastTransitionTime: "2026-12-26T07:44:14Z"
    message: 4 Networks are Ready
    observedGeneration: 1
    reason: Ready
    status: "True"
    type: NetworksReady
  - lastTransitionTime: "2026-12-26T07:44:14Z"
    message: node pool gpudirect-high can scale from zero
    observedGeneration: 1
    reason: Ready
    status: "True"
    type: NodePoolReady
  - lastTransitionTime: "2026-12-26T07:44:14Z"
    message: pods can be scheduled
    observedGeneration: 1
    reason: Ready
    status: "True"
    type: Ready
  nodeLimit: 1019
  observedGeneration: 1
  wiring:
    gpus: 8
    instanceType: a3-highgpu-8g
    networks:
    - high-gpu-1
    - high-gpu-2
    - high-gpu-3
    - high-gpu-4
    nodeSelector:
      cloud.google.com/gke-nodepool: gpudirect-high
      cloud.google.com/gke-spot: "true"
      topology.kubernetes.io/zone: us-central1-a
    tolerations:
    - effect: NoSchedule
      key: team
      operator: Equal
      value: a
