# Two workers on A4 nodes that bring their own NCCL plugin, as Google's training recipes do. An init container
# copies gIB into a volume, so the nodes need no installer. gpudirect keeps that copy and adds the rest.
apiVersion: batch/v1
kind: Job
metadata:
  name: own-plugin
spec:
  completions: 2
  parallelism: 2
  completionMode: Indexed
  template:
    metadata:
      annotations:
        gpudirect.dev/inject: auto
    spec:
      restartPolicy: Never
      nodeSelector:
        cloud.google.com/gke-accelerator: nvidia-b200
      initContainers:
        - name: copy-gib
          image: us-docker.pkg.dev/gce-ai-infra/gpudirect-gib/nccl-plugin-gib:v1.1.0
          command: [bash, -ec]
          args:
            - |
              /scripts/container_entry.sh install --install-nccl
              cp -R /var/lib/gib/. /staging
          volumeMounts:
            - {name: gib, mountPath: /staging}
      containers:
        - name: trainer
          image: ubuntu:24.04
          command: [bash, -ec]
          args:
            - |
              source /usr/local/gib/scripts/set_nccl_env.sh
              env | grep -e NCCL_ -e LD_LIBRARY_PATH
          resources:
            limits:
              nvidia.com/gpu: 8
          volumeMounts:
            - {name: gib, mountPath: /usr/local/gib}
      volumes:
        - {name: gib, emptyDir: {}}
