metadata:
  annotations:
    gpudirect.dev/injected: machine=a2-highgpu-1g,stack=schedule
    gpudirect.dev/machine-type: a2-highgpu-1g
spec:
  containers:
  - image: app
    name: main
    resources:
      limits:
        nvidia.com/gpu: 1
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-tesla-a100
    node.kubernetes.io/instance-type: a2-highgpu-1g
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
