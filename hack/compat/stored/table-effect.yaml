# How table.yaml changed the built-in table at commit f53361e, as a merge patch.
defaultMachine: big
installerNamespaces:
- kube-system
- gpu-system
machines:
  a2-megagpu-16g: null
  a3-megagpu-8g:
    env:
      NCCL_DEBUG: TRACE
      NCCL_DEBUG_SUBSYS: null
    networks:
    - gpu-0
    - gpu-1
    - gpu-2
    - gpu-3
    - gpu-4
    - gpu-5
    - gpu-6
    - gpu-7
    pinnedRelease: v9.0.0
  a4x-highgpu-4g:
    unconfirmed: null
  big:
    accelerator: example-x1
    aliases:
    - huge
    capabilities:
    - IPC_LOCK
    computeDomain: true
    daemonSets:
    - big-installer
    defaultRelease: v1.1.0
    gpus: 4
    instanceTypes:
    - big-4g
    - big-metal-*
    libraryPath:
    - /opt/big/lib64
    manifests:
      big-installer: https://example.com/big.yaml
    networks:
    - big-0
    - big-1
    neverAssumed: true
    nics: 2
    nodePool:
      diskType: hyperdisk-balanced
      gkeVersions:
      - 1.33.0-gke.1
      - 1.34.1-gke.2
      hugePages: 4096
      labels:
        example.com/kind: big
      localSSDs: 4
      maxNodes: 18
      reservationOnly: true
      topology: 1x72
      unshielded: true
    nodeSelector:
      example.com/rack: a
    optionalNetwork: big-gvnic
    source: https://example.com/big
    stack: rdma
    taints:
    - example.com/big=yes:NoSchedule
    - example.com/new:PreferNoSchedule
    unconfirmed:
      nics: counted by eye
  claimed:
    accelerator: example-x2
    dranet: true
    gpus: 8
    instanceTypes:
    - claimed
    nics: 8
    omitMounts:
    - gib
    stack: rdma
  copy:
    accelerator: nvidia-h100-80gb
    gpus: 8
    instanceTypes:
    - copy-8g
    networks:
    - vpc1
    - vpc2
    - vpc3
    - vpc4
    nics: 4
    nodePool:
      gkeVersions:
      - 1.30.0-gke.0
      - 1.34.5-gke.1153000
      - 1.35.2-gke.1485000
      localSSDs: 16
    stack: tcpx
    taints:
    - nvidia.com/gpu=present:NoSchedule
  sliced:
    gpus: 1
    nodePool:
      gpuChoices:
      - 1
    nodeSelector:
      gpu: "true"
    timeSlices: 20
registryMirrors:
  us-docker.pkg.dev/gce-ai-infra: registry.example.com/google
requestNetworkResources: true
stacks:
  tcpx:
    hostNetwork:
      omitEnv:
      - NCCL_SOCKET_IFNAME
    pinnedRelease: v3.1.9
  tcpxo:
    capabilities:
    - SYS_NICE
    daemon:
      guaranteed:
        cpu: "3"
        memory: 3Gi
      image: registry.example.com/daemon
      imagePullPolicy: Never
      limits:
        memory: 2Gi
      requests:
        cpu: "1"
        memory: 2Gi
      startupSeconds: 77
    daemonSets:
    - our-installer
    defaultRelease: v1.0.16
    env:
      EXAMPLE: "1"
    freeEnv:
    - EXAMPLE
    hostNetwork:
      omitMounts:
      - aperture
    installer:
      images:
      - our-plugin
      name: our-installer
    libraryPath:
    - /opt/nvidia/lib64
    manifests:
      our-installer: https://example.com/installer.yaml
    mounts:
    - hostPath: /opt/nvidia
      mountPath: /opt/nvidia
      name: libraries
      readOnly: true
    - hostPath: /dev/aperture_devices
      mountPath: /dev/aperture_devices
      mustWrite: true
      name: aperture
    mtu: 8000
    releases:
      v9.0.0:
        daemon: v9.0.6
        daemonArgs:
        - --num_hops=2
        enforced:
        - EXAMPLE_PROTO
        env:
          EXAMPLE_PROTO: Simple
          NCCL_ALGO: null
          NCCL_DEBUG: WARN
          NCCL_DEBUG_SUBSYS: INIT,NET,ENV,COLL,GRAPH
          NCCL_DYNAMIC_CHUNK_SIZE: null
          NCCL_FASTRAK_PLUGIN_ACCEPT_TIMEOUT_MS: "600000"
          NCCL_NET: FasTrak
          NCCL_NVLS_ENABLE: null
          NCCL_NVLSTREE_MAX_CHUNKSIZE: "131072"
          NCCL_PROTO: Simple,LL128
          NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE: /usr/local/nvidia/lib64/a3plus_guest_config.textproto
          NCCL_TUNER_CONFIG_PATH: /usr/local/nvidia/lib64/a3plus_tuner_config.textproto
          NCCL_TUNER_PLUGIN: libnccl-tuner.so
        healthFile: /run/up
        note: built here
    transport: Example
