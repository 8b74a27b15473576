metadata:
  annotations:
    gpudirect.dev/injected: machine=n1-t4,stack=schedule
    gpudirect.dev/machine-type: n1-t4
spec:
  containers:
  - image: app
    name: main
    resources:
      limits:
        nvidia.com/gpu: 4
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-tesla-t4
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
