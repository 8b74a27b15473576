# Two workers, each on a whole A3 Mega node. The annotation is all that gpudirect needs.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completions: 2
  parallelism: 2
  completionMode: Indexed
  template:
    metadata:
      annotations:
        gpudirect.dev/inject: tcpxo
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: ubuntu:24.04
          command: [sh, -c, "env | grep NCCL_"]
          resources:
            limits:
              nvidia.com/gpu: 8
