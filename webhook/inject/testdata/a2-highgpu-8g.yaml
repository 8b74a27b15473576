metadata:
  annotations:
    gpudirect.dev/injected: machine=a2-highgpu-8g,stack=schedule
    gpudirect.dev/machine-type: a2-highgpu-8g
spec:
  containers:
  - image: app
    name: main
    resources:
      limits:
        nvidia.com/gpu: 8
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-tesla-a100
    node.kubernetes.io/instance-type: a2-highgpu-8g
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
