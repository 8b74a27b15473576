# Two servers that share one A3 Ultra node. Each claims 4 GPUs, and gets the RDMA NIC beside each of them.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: four-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 4
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: decode
spec:
  replicas: 2
  selector:
    matchLabels:
      app: decode
  template:
    metadata:
      labels:
        app: decode
      annotations:
        gpudirect.dev/inject: nics
        gpudirect.dev/machine-type: a3-ultra
    spec:
      resourceClaims:
        - name: gpus
          resourceClaimTemplateName: four-gpus
      containers:
        - name: server
          image: busybox
          command: [sleep, infinity]
          resources:
            claims:
              - name: gpus
