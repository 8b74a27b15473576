# A machine table for a cluster that is not GKE. Its GPU nodes are labelled gpu=true, tainted
# nvidia.com/gpu=true:NoSchedule, and their one GPU is time-sliced 20 ways.
#
#   helm install ... --set-file machineTable=manifests/examples/machines-time-sliced.yaml
version: 1
defaultMachine: time-sliced
machines:
  time-sliced:
    nodeSelector:
      gpu: "true"
    taints:
      - nvidia.com/gpu=true:NoSchedule
    gpus: 1
    timeSlices: 20
