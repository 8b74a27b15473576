metadata:
  annotations:
    gpudirect.dev/injected: machine=g4-standard-6,stack=schedule
    gpudirect.dev/machine-type: g4-standard-6
spec:
  containers:
  - image: app
    name: main
    resources:
      limits:
        nvidia.com/gpu: 1
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-rtx-pro-6000
    node.kubernetes.io/instance-type: g4-standard-6
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
