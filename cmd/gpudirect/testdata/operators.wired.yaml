kind: ResourceClaimTemplate
apiVersion: resource.k8s.io/v1
metadata:
  name: gpudirect-rdma-8
spec:
  metadata: {}
  spec:
    devices:
      requests:
        - name: nics
          exactly:
            deviceClassName: mrdma.google.com
            allocationMode: ExactCount
            count: 8
---
# The kinds that have no example under manifests.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
spec:
  leaderWorkerTemplate:
    size: 2
    leaderTemplate:
      metadata:
        annotations:
          gpudirect.dev/machine-type: a4x-max
          gpudirect.dev/compute-domain-channel: channel
          gpudirect.dev/extra-library-path: ""
          gpudirect.dev/injected: machine=a4x-maxgpu-4g-metal,stack=rdma,release=v1.1.1
          gpudirect.dev/needs: nics=0,claim=gpudirect-rdma
        labels:
          gpudirect.dev/wired-for: v1.1.1
      spec:
        containers:
          - name: server
            image: app
            resources:
              limits: {nvidia.com/gpu: 4}
              claims:
                - name: gpudirect-rdma
                - name: gpudirect-compute-domain-channel
            volumeMounts:
              - name: gpudirect-nvidia
                readOnly: true
                mountPath: /usr/local/nvidia
              - name: gpudirect-shm
                mountPath: /dev/shm
            securityContext:
              capabilities:
                add:
                  - IPC_LOCK
            env:
              - name: LD_LIBRARY_PATH
                value: /usr/local/nvidia/lib64
        nodeSelector:
          cloud.google.com/gke-accelerator: nvidia-gb300
          kubernetes.io/arch: arm64
          node.kubernetes.io/instance-type: a4x-maxgpu-4g-metal
        tolerations:
          - key: nvidia.com/gpu
            operator: Exists
            effect: NoSchedule
          - key: kubernetes.io/arch
            operator: Equal
            value: arm64
            effect: NoSchedule
        resourceClaims:
          - name: gpudirect-rdma
            resourceClaimTemplateName: gpudirect-rdma-8
          - name: gpudirect-compute-domain-channel
            resourceClaimTemplateName: channel
        volumes:
          - name: gpudirect-nvidia
            hostPath:
              path: /home/kubernetes/bin/nvidia
          - name: gpudirect-shm
            emptyDir:
              medium: Memory
    workerTemplate:
      metadata:
        annotations:
          gpudirect.dev/machine-type: a4x-max
          gpudirect.dev/compute-domain-channel: channel
          gpudirect.dev/extra-library-path: ""
          gpudirect.dev/injected: machine=a4x-maxgpu-4g-metal,stack=rdma,release=v1.1.1
          gpudirect.dev/needs: nics=0,claim=gpudirect-rdma
        labels:
          gpudirect.dev/wired-for: v1.1.1
      spec:
        containers:
          - name: server
            image: app
            resources:
              limits: {nvidia.com/gpu: 4}
              claims:
                - name: gpudirect-rdma
                - name: gpudirect-compute-domain-channel
            volumeMounts:
              - name: gpudirect-nvidia
                readOnly: true
                mountPath: /usr/local/nvidia
              - name: gpudirect-shm
                mountPath: /dev/shm
            securityContext:
              capabilities:
                add:
                  - IPC_LOCK
            env:
              - name: LD_LIBRARY_PATH
                value: /usr/local/nvidia/lib64
        nodeSelector:
          cloud.google.com/gke-accelerator: nvidia-gb300
          kubernetes.io/arch: arm64
          node.kubernetes.io/instance-type: a4x-maxgpu-4g-metal
        tolerations:
          - key: nvidia.com/gpu
            operator: Exists
            effect: NoSchedule
          - key: kubernetes.io/arch
            operator: Equal
            value: arm64
            effect: NoSchedule
        resourceClaims:
          - name: gpudirect-rdma
            resourceClaimTemplateName: gpudirect-rdma-8
          - name: gpudirect-compute-domain-channel
            resourceClaimTemplateName: channel
        volumes:
          - name: gpudirect-nvidia
            hostPath:
              path: /home/kubernetes/bin/nvidia
          - name: gpudirect-shm
            emptyDir:
              medium: Memory
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: torch
spec:
  pytorchReplicaSpecs:
    Master:
      template:
        metadata:
          labels: {gpudirect.dev/inject: schedule}
          annotations: {gpudirect.dev/machine-type: a3-mega, gpudirect.dev/injected: 'machine=a3-megagpu-8g,stack=schedule'}
        spec:
          containers:
            - name: pytorch
              image: app
              resources: {limits: {nvidia.com/gpu: 8}}
          nodeSelector:
            cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb
            node.kubernetes.io/instance-type: a3-megagpu-8g
          tolerations:
            - key: nvidia.com/gpu
              operator: Exists
              effect: NoSchedule
    Worker:
      template:
        metadata:
          labels: {gpudirect.dev/inject: schedule}
          annotations: {gpudirect.dev/machine-type: a3-mega, gpudirect.dev/injected: 'machine=a3-megagpu-8g,stack=schedule'}
        spec:
          containers:
            - name: pytorch
              image: app
              resources: {limits: {nvidia.com/gpu: 8}}
          nodeSelector:
            cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb
            node.kubernetes.io/instance-type: a3-megagpu-8g
          tolerations:
            - key: nvidia.com/gpu
              operator: Exists
              effect: NoSchedule
      replicas: 3
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: torch
spec:
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            spec:
              template:
                metadata:
                  annotations:
                    gpudirect.dev/inject: tcpxo
                    gpudirect.dev/extra-library-path: ""
                    networking.gke.io/default-interface: eth0
                    networking.gke.io/interfaces: |
                      [
                        {"interfaceName":"eth0","network":"default"},
                        {"interfaceName":"eth1","network":"vpc1"},
                        {"interfaceName":"eth2","network":"vpc2"},
                        {"interfaceName":"eth3","network":"vpc3"},
                        {"interfaceName":"eth4","network":"vpc4"},
                        {"interfaceName":"eth5","network":"vpc5"},
                        {"interfaceName":"eth6","network":"vpc6"},
                        {"interfaceName":"eth7","network":"vpc7"},
                        {"interfaceName":"eth8","network":"vpc8"}
                      ]
                    devices.gke.io/container.tcpxo-daemon: |
                      - path: /dev/nvidia0
                      - path: /dev/nvidia1
                      - path: /dev/nvidia2
                      - path: /dev/nvidia3
                      - path: /dev/nvidia4
                      - path: /dev/nvidia5
                      - path: /dev/nvidia6
                      - path: /dev/nvidia7
                      - path: /dev/nvidiactl
                      - path: /dev/nvidia-uvm
                      - path: /dev/dmabuf_import_helper
                    gpudirect.dev/injected: machine=a3-megagpu-8g,stack=tcpxo,release=v1.0.15
                    gpudirect.dev/needs: daemon=tcpxo-daemon,nics=8
                  labels:
                    gpudirect.dev/wired-for: v1.0.15
                spec:
                  containers:
                    - name: node # A TrainJob gives the image.
                      resources: {limits: {nvidia.com/gpu: 8}}
                      volumeMounts:
                        - name: gpudirect-nvidia-lib
                          readOnly: true
                          mountPath: /usr/local/nvidia/lib64
                        - name: gpudirect-aperture-devices
                          mountPath: /dev/aperture_devices
                        - name: gpudirect-shm
                          mountPath: /dev/shm
                      env:
                        - name: LD_LIBRARY_PATH
                          value: /usr/local/nvidia/lib64
                        - name: CUDA_VISIBLE_DEVICES
                          value: 0,1,2,3,4,5,6,7
                        - name: NCCL_BUFFSIZE
                          value: "8388608"
                        - name: NCCL_CROSS_NIC
                          value: "0"
                        - name: NCCL_DEBUG
                          value: WARN
                        - name: NCCL_DEBUG_SUBSYS
                          value: INIT,NET,ENV,COLL,GRAPH
                        - name: NCCL_FASTRAK_CTRL_DEV
                          value: eth0
                        - name: NCCL_FASTRAK_ENABLE_CONTROL_CHANNEL
                          value: "0"
                        - name: NCCL_FASTRAK_ENABLE_HOTPATH_LOGGING
                          value: "0"
                        - name: NCCL_FASTRAK_IFNAME
                          value: eth1,eth2,eth3,eth4,eth5,eth6,eth7,eth8
                        - name: NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY
                          value: /dev/aperture_devices
                        - name: NCCL_FASTRAK_NUM_FLOWS
                          value: "2"
                        - name: NCCL_FASTRAK_PLUGIN_ACCEPT_TIMEOUT_MS
                          value: "600000"
                        - name: NCCL_FASTRAK_USE_LLCM
                          value: "1"
                        - name: NCCL_FASTRAK_USE_SNAP
                          value: "1"
                        - name: NCCL_LIB_DIR
                          value: /usr/local/nvidia/lib64
                        - name: NCCL_MIN_NCHANNELS
                          value: "4"
                        - name: NCCL_NET
                          value: FasTrak
                        - name: NCCL_NET_GDR_LEVEL
                          value: PIX
                        - name: NCCL_NVLSTREE_MAX_CHUNKSIZE
                          value: "131072"
                        - name: NCCL_P2P_NET_CHUNKSIZE
                          value: "524288"
                        - name: NCCL_P2P_NVL_CHUNKSIZE
                          value: "1048576"
                        - name: NCCL_P2P_PCI_CHUNKSIZE
                          value: "524288"
                        - name: NCCL_PROTO
                          value: Simple,LL128
                        - name: NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE
                          value: /usr/local/nvidia/lib64/a3plus_guest_config.textproto
                        - name: NCCL_SOCKET_IFNAME
                          value: eth0
                        - name: NCCL_TUNER_CONFIG_PATH
                          value: /usr/local/nvidia/lib64/a3plus_tuner_config.textproto
                        - name: NCCL_TUNER_PLUGIN
                          value: libnccl-tuner.so
                  nodeSelector:
                    cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb
                  tolerations:
                    - key: nvidia.com/gpu
                      operator: Exists
                      effect: NoSchedule
                  volumes:
                    - name: gpudirect-nvidia-lib
                      hostPath:
                        path: /home/kubernetes/bin/nvidia/lib64
                    - name: gpudirect-sys
                      hostPath:
                        path: /sys
                    - name: gpudirect-proc-sys
                      hostPath:
                        path: /proc/sys
                    - name: gpudirect-no-token
                      emptyDir: {}
                    - name: gpudirect-aperture-devices
                      hostPath:
                        path: /dev/aperture_devices
                    - name: gpudirect-shm
                      emptyDir:
                        medium: Memory
                  initContainers:
                    - name: tcpxo-daemon
                      image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.21
                      imagePullPolicy: Always
                      restartPolicy: Always
                      command:
                        - /bin/sh
                        - -c
                        - chmod 755 /fts/entrypoint_rxdm_container.sh && exec /fts/entrypoint_rxdm_container.sh "$@"
                        - rxdm
                      args:
                        - --num_hops=2
                        - --nic_metric_directory=/tmp
                      env:
                        - name: LD_LIBRARY_PATH
                          value: /usr/local/nvidia/lib64
                        - name: HEALTH_CHECK_LOG_FILE
                          value: /run/health-check
                      volumeMounts:
                        - name: gpudirect-nvidia-lib
                          mountPath: /usr/local/nvidia/lib64
                        - name: gpudirect-sys
                          mountPath: /hostsysfs
                        - name: gpudirect-proc-sys
                          mountPath: /hostprocsysfs
                        - name: gpudirect-no-token
                          readOnly: true
                          mountPath: /var/run/secrets/kubernetes.io/serviceaccount
                      securityContext:
                        capabilities:
                          add:
                            - NET_ADMIN
                            - NET_BIND_SERVICE
                      startupProbe:
                        exec:
                          command:
                            - cat
                            - /run/health-check
                        initialDelaySeconds: 1
                        timeoutSeconds: 1
                        periodSeconds: 5
                        failureThreshold: 24
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: volcano
spec:
  tasks:
    - name: launcher
      template:
        metadata:
          annotations: {gpudirect.dev/inject: env, gpudirect.dev/machine-type: a4, gpudirect.dev/extra-library-path: "", gpudirect.dev/injected: 'machine=a4-highgpu-8g,stack=env,release=v1.1.1'}
          labels:
            gpudirect.dev/wired-for: v1.1.1
        spec:
          containers: [{name: launcher, image: app, env: [{name: LD_LIBRARY_PATH, value: '/usr/local/gib/lib64:/usr/local/nvidia/lib64'}, {name: GPUDIRECT_MPI_ARGS, value: -x NCCL_CROSS_NIC -x NCCL_IB_ADAPTIVE_ROUTING -x NCCL_IB_FIFO_TC -x NCCL_IB_QPS_PER_CONNECTION -x NCCL_IB_TC -x NCCL_NET -x NCCL_NET_GDR_LEVEL -x NCCL_NVLS_CHUNKSIZE -x NCCL_P2P_NET_CHUNKSIZE -x NCCL_SOCKET_IFNAME -x NCCL_TUNER_CONFIG_PATH -x LD_LIBRARY_PATH}, {name: NCCL_CROSS_NIC, value: "0"}, {name: NCCL_IB_ADAPTIVE_ROUTING, value: "1"}, {name: NCCL_IB_FIFO_TC, value: "84"}, {name: NCCL_IB_QPS_PER_CONNECTION, value: "4"}, {name: NCCL_IB_TC, value: "52"}, {name: NCCL_NET, value: gIB}, {name: NCCL_NET_GDR_LEVEL, value: PIX}, {name: NCCL_NVLS_CHUNKSIZE, value: "524288"}, {name: NCCL_P2P_NET_CHUNKSIZE, value: "131072"}, {name: NCCL_SOCKET_IFNAME, value: eth0}, {name: NCCL_TUNER_CONFIG_PATH, value: /usr/local/gib/configs/tuner_config_a4.txtpb}]}]
    - name: worker
      replicas: 2
      template:
        metadata:
          annotations:
            gpudirect.dev/machine-type: a4
            gpudirect.dev/extra-library-path: ""
            networking.gke.io/default-interface: eth0
            networking.gke.io/interfaces: |
              [
                {"interfaceName":"eth0","network":"default"},
                {"interfaceName":"eth2","network":"rdma-0"},
                {"interfaceName":"eth3","network":"rdma-1"},
                {"interfaceName":"eth4","network":"rdma-2"},
                {"interfaceName":"eth5","network":"rdma-3"},
                {"interfaceName":"eth6","network":"rdma-4"},
                {"interfaceName":"eth7","network":"rdma-5"},
                {"interfaceName":"eth8","network":"rdma-6"},
                {"interfaceName":"eth9","network":"rdma-7"}
              ]
            gpudirect.dev/injected: machine=a4-highgpu-8g,stack=rdma,release=v1.1.1
            gpudirect.dev/needs: nics=8
          labels:
            gpudirect.dev/wired-for: v1.1.1
        spec:
          containers:
            - name: worker
              image: app
              resources: {limits: {nvidia.com/gpu: 8}}
              volumeMounts:
                - name: gpudirect-nvidia
                  readOnly: true
                  mountPath: /usr/local/nvidia
                - name: gpudirect-gib
                  readOnly: true
                  mountPath: /usr/local/gib
                - name: gpudirect-shm
                  mountPath: /dev/shm
              env:
                - name: LD_LIBRARY_PATH
                  value: /usr/local/gib/lib64:/usr/local/nvidia/lib64
                - name: NCCL_CROSS_NIC
                  value: "0"
                - name: NCCL_IB_ADAPTIVE_ROUTING
                  value: "1"
                - name: NCCL_IB_FIFO_TC
                  value: "84"
                - name: NCCL_IB_QPS_PER_CONNECTION
                  value: "4"
                - name: NCCL_IB_TC
                  value: "52"
                - name: NCCL_NET
                  value: gIB
                - name: NCCL_NET_GDR_LEVEL
                  value: PIX
                - name: NCCL_NVLS_CHUNKSIZE
                  value: "524288"
                - name: NCCL_P2P_NET_CHUNKSIZE
                  value: "131072"
                - name: NCCL_SOCKET_IFNAME
                  value: eth0
                - name: NCCL_TUNER_CONFIG_PATH
                  value: /usr/local/gib/configs/tuner_config_a4.txtpb
          nodeSelector:
            cloud.google.com/gke-accelerator: nvidia-b200
            node.kubernetes.io/instance-type: a4-highgpu-8g
          tolerations:
            - key: nvidia.com/gpu
              operator: Exists
              effect: NoSchedule
          volumes:
            - name: gpudirect-nvidia
              hostPath:
                path: /home/kubernetes/bin/nvidia
            - name: gpudirect-gib
              hostPath:
                path: /home/kubernetes/bin/gib
            - name: gpudirect-shm
              emptyDir:
                medium: Memory
