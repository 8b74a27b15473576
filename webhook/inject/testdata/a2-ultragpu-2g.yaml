metadata:
  annotations:
    gpudirect.dev/injected: machine=a2-ultragpu-2g,stack=schedule
    gpudirect.dev/machine-type: a2-ultragpu-2g
spec:
  containers:
  - image: app
    name: main
    resources:
      limits:
        nvidia.com/gpu: 2
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-a100-80gb
    node.kubernetes.io/instance-type: a2-ultragpu-2g
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
