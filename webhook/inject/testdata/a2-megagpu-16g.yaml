metadata:
  annotations:
    gpudirect.dev/injected: machine=a2-megagpu-16g,stack=schedule
    gpudirect.dev/machine-type: a2-megagpu-16g
spec:
  containers:
  - image: app
    name: main
    resources:
      limits:
        nvidia.com/gpu: 16
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-tesla-a100
    node.kubernetes.io/instance-type: a2-megagpu-16g
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
