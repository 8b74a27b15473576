# A training job as a team wired it by hand for A3 Mega.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {app: train}
      annotations:
        team: speech # Who pays.
        gpudirect.dev/inject: tcpxo
        gpudirect.dev/extra-library-path: ""
        gpudirect.dev/networks: fabric-[1-8]
        gpudirect.dev/release: v1.0.12
    spec:
      restartPolicy: Never

      nodeSelector:
        topology.kubernetes.io/zone: us-east4-a

      containers:
        - name: trainer
          image: registry.example/trainer:1
          env:
            # Gloo takes the same NIC.
            - name: GLOO_SOCKET_IFNAME
              value: $(NCCL_SOCKET_IFNAME)
            - name: NCCL_DEBUG
              value: INFO
          resources:
            limits:
              nvidia.com/gpu: 8
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}

        - name: monitor
          image: registry.example/monitor:1
          volumeMounts:
            - {name: sysfs, mountPath: /host/sys}

      volumes:
        - {name: sysfs, hostPath: {path: /sys}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 64Gi}}
