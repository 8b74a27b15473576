# Two A4 workers on nodes that GKE builds from a ComputeClass, with their networks and their plugin.
apiVersion: cloud.google.com/v1
kind: ComputeClass
metadata:
  name: a4-rdma
  labels:
    example: class
spec:
  priorities:
    - machineType: a4-highgpu-8g
      gpu:
        type: nvidia-b200
        count: 8
      acceleratorNetworkProfile: auto
      gpuDirect: rdma
  nodePoolConfig:
    dra:
      networking:
        enabled: true
  nodePoolAutoCreation:
    enabled: true
---
apiVersion: batch/v1
kind: Job
metadata:
  name: in-class
spec:
  completions: 2
  parallelism: 2
  completionMode: Indexed
  template:
    metadata:
      annotations:
        gpudirect.dev/inject: auto
    spec:
      restartPolicy: Never
      nodeSelector:
        cloud.google.com/compute-class: a4-rdma
      containers:
        - name: trainer
          image: busybox
          command: [ls, /dev/infiniband]
          resources:
            limits:
              nvidia.com/gpu: 8
