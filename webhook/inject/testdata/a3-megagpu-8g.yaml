# Warning: container "main": LD_LIBRARY_PATH is now set, which hides any value in the image; list the image's directories in the annotation gpudirect.dev/extra-library-path, or the variable in gpudirect.dev/skip-env
metadata:
  annotations:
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
    gpudirect.dev/machine-type: a3-megagpu-8g
    gpudirect.dev/needs: daemon=tcpxo-daemon,nics=8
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
  labels:
    gpudirect.dev/wired-for: v1.0.15
spec:
  containers:
  - env:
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
    image: app
    name: main
    resources:
      limits:
        nvidia.com/gpu: 8
    volumeMounts:
    - mountPath: /usr/local/nvidia/lib64
      name: gpudirect-nvidia-lib
      readOnly: true
    - mountPath: /dev/aperture_devices
      name: gpudirect-aperture-devices
    - mountPath: /dev/shm
      name: gpudirect-shm
  initContainers:
  - args:
    - --num_hops=2
    - --nic_metric_directory=/tmp
    command:
    - /bin/sh
    - -c
    - chmod 755 /fts/entrypoint_rxdm_container.sh && exec /fts/entrypoint_rxdm_container.sh
      "$@"
    - rxdm
    env:
    - name: LD_LIBRARY_PATH
      value: /usr/local/nvidia/lib64
    - name: HEALTH_CHECK_LOG_FILE
      value: /run/health-check
    image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.21
    imagePullPolicy: Always
    name: tcpxo-daemon
    restartPolicy: Always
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
      failureThreshold: 24
      initialDelaySeconds: 1
      periodSeconds: 5
      timeoutSeconds: 1
    volumeMounts:
    - mountPath: /usr/local/nvidia/lib64
      name: gpudirect-nvidia-lib
    - mountPath: /hostsysfs
      name: gpudirect-sys
    - mountPath: /hostprocsysfs
      name: gpudirect-proc-sys
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: gpudirect-no-token
      readOnly: true
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb
    node.kubernetes.io/instance-type: a3-megagpu-8g
  tolerations:
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
  volumes:
  - hostPath:
      path: /home/kubernetes/bin/nvidia/lib64
    name: gpudirect-nvidia-lib
  - hostPath:
      path: /sys
    name: gpudirect-sys
  - hostPath:
      path: /proc/sys
    name: gpudirect-proc-sys
  - emptyDir: {}
    name: gpudirect-no-token
  - hostPath:
      path: /dev/aperture_devices
    name: gpudirect-aperture-devices
  - emptyDir:
      medium: Memory
    name: gpudirect-shm
