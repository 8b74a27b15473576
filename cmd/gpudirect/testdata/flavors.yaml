apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: mega
spec:
  nodeLabels:
    cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb
    cloud.google.com/gke-nodepool: gpudirect-mega
    node.kubernetes.io/instance-type: a3-megagpu-8g
    topology.kubernetes.io/zone: us-central1-a
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: l4
spec:
  nodeLabels:
    cloud.google.com/gke-accelerator: nvidia-l4
    cloud.google.com/gke-nodepool: gpudirect-l4
    node.kubernetes.io/instance-type: g2-standard-24
    topology.kubernetes.io/zone: us-central1-a
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: ultra
spec:
  nodeLabels:
    cloud.google.com/compute-class: ultra
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
  - effect: NoSchedule
    key: cloud.google.com/compute-class
    operator: Equal
    value: ultra
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata:
  name: gpudirect
spec:
  levels:
  - nodeLabel: cloud.google.com/gce-topology-block
  - nodeLabel: cloud.google.com/gce-topology-subblock
  - nodeLabel: cloud.google.com/gce-topology-host
  - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: mega-topology
spec:
  nodeLabels:
    cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb
    cloud.google.com/gke-nodepool: gpudirect-mega
    node.kubernetes.io/instance-type: a3-megagpu-8g
    topology.kubernetes.io/zone: us-central1-a
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
  topologyName: gpudirect
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: ultra-topology
spec:
  nodeLabels:
    cloud.google.com/compute-class: ultra
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
  - effect: NoSchedule
    key: cloud.google.com/compute-class
    operator: Equal
    value: ultra
  topologyName: gpudirect
