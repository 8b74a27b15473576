metadata:
  annotations:
    gpudirect.dev/injected: machine=g2-standard-4,stack=schedule
    gpudirect.dev/machine-type: g2-standard-4
spec:
  containers:
  - image: app
    name: main
    resources:
      limits:
        nvidia.com/gpu: 1
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-l4
    node.kubernetes.io/instance-type: g2-standard-4
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
