# Two A4X workers. The annotation gives them RDMA, and a ComputeDomain for NVLink between their nodes.
apiVersion: batch/v1
kind: Job
metadata:
  name: rack
spec:
  completions: 2
  parallelism: 2
  completionMode: Indexed
  template:
    metadata:
      annotations:
        gpudirect.dev/machine-type: a4x
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: busybox
          command: [ls, /dev/infiniband]
          resources:
            limits:
              nvidia.com/gpu: 4
