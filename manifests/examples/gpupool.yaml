# Permission to build up to 16 A3 Mega nodes, and their eight networks. Nothing that costs money or
# quota is built until a pod asks.
apiVersion: gpudirect.dev/v1alpha1
kind: GPUPool
metadata:
  name: mega
spec:
  machineType: a3-megagpu-8g
  zone: us-central1-a
  maxNodes: 16
