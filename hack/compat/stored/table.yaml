# An admin's machine table that commit f53361e accepts.
version: 1
defaultMachine: big
registryMirrors:
  us-docker.pkg.dev/gce-ai-infra: registry.example.com/google
requestNetworkResources: true
installerNamespaces: [kube-system, gpu-system]

machines:
  a2-megagpu-16g: null
  a3-megagpu-8g:
    networks: [gpu-0, gpu-1, gpu-2, gpu-3, gpu-4, gpu-5, gpu-6, gpu-7]
    pinnedRelease: v9.0.0
    env: {NCCL_DEBUG: TRACE, NCCL_DEBUG_SUBSYS: null}
  a4x-highgpu-4g:
    unconfirmed: null
  copy:
    basedOn: a3-highgpu-8g
    instanceTypes: [copy-8g]
  big:
    source: https://example.com/big
    unconfirmed: {nics: counted by eye}
    aliases: [huge]
    neverAssumed: true
    accelerator: example-x1
    instanceTypes: [big-4g, big-metal-*]
    nodeSelector: {example.com/rack: a}
    taints: ["example.com/big=yes:NoSchedule", "example.com/new:PreferNoSchedule"]
    gpus: 4
    stack: rdma
    defaultRelease: v1.1.0
    nics: 2
    networks: [big-0, big-1]
    optionalNetwork: big-gvnic
    computeDomain: true
    libraryPath: [/opt/big/lib64]
    capabilities: [IPC_LOCK]
    daemonSets: [big-installer]
    manifests: {big-installer: https://example.com/big.yaml}
    nodePool:
      gkeVersions: [1.33.0-gke.1, 1.34.1-gke.2]
      diskType: hyperdisk-balanced
      localSSDs: 4
      topology: 1x72
      maxNodes: 18
      reservationOnly: true
      labels: {example.com/kind: big}
      hugePages: 4096
      unshielded: true
  claimed:
    accelerator: example-x2
    gpus: 8
    stack: rdma
    nics: 8
    dranet: true
    omitMounts: [gib]
  sliced:
    nodeSelector: {gpu: "true"}
    gpus: 1
    timeSlices: 20
    nodePool: {gpuChoices: [1]}

stacks:
  tcpx:
    pinnedRelease: v3.1.9
    hostNetwork: {omitEnv: [NCCL_SOCKET_IFNAME]}
  tcpxo:
    defaultRelease: v1.0.16
    transport: Example
    mtu: 8000
    env: {EXAMPLE: "1"}
    freeEnv: [EXAMPLE]
    libraryPath: [/opt/nvidia/lib64]
    mounts:
      - {name: libraries, hostPath: /opt/nvidia, mountPath: /opt/nvidia, readOnly: true}
      - {name: aperture, hostPath: /dev/aperture_devices, mountPath: /dev/aperture_devices, mustWrite: true}
    capabilities: [SYS_NICE]
    daemonSets: [our-installer]
    installer: {name: our-installer, images: [our-plugin]}
    manifests: {our-installer: https://example.com/installer.yaml}
    hostNetwork: {omitMounts: [aperture]}
    daemon:
      image: registry.example.com/daemon
      imagePullPolicy: Never
      startupSeconds: 77
      requests: {cpu: 1, memory: 2Gi}
      limits: {memory: 2Gi}
      guaranteed: {cpu: 3, memory: 3Gi}
    releases:
      v9.0.0:
        basedOn: v1.0.17
        note: built here
        daemon: v9.0.6
        daemonArgs: [--num_hops=2]
        healthFile: /run/up
        env: {EXAMPLE_PROTO: Simple}
        enforced: [EXAMPLE_PROTO]
