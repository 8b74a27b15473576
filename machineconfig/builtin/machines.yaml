# Sources in these files are cited by key:
#   CEA    github.com/GoogleCloudPlatform/container-engine-accelerators at 992db812
#   CEA+   the same repository after June 2026 (98c85a6e, 10c8d237, pull requests 618 and 620)
#   CT     github.com/GoogleCloudPlatform/cluster-toolkit at 10470803
#   CHS    github.com/GoogleCloudPlatform/cluster-health-scanner at 81c525d8
#   XPK    github.com/AI-Hypercomputer/xpk at 367c8382
#   REC    github.com/AI-Hypercomputer/gpu-recipes at 2e1fd5ef
#   OXO    github.com/google/nccl-plugin-gpudirect-tcpxo at v1.0.17
#   OX     github.com/google/nccl-plugin-gpudirecttcpx at 4b8ea7f
#   DOC    docs.cloud.google.com
#   CRE    github.com/NVIDIA/cluster-readiness-engine
#   AICR   github.com/NVIDIA/aicr, docs/integrator
#   FIELD  github.com/elideng-sg/hypercomputer-internode-deepdive
#
# An entry's source covers its values, unless a comment beside one names another. A value with no
# first-hand source is listed under "unconfirmed". The GPU taint is from CT modules/compute/gke-node-pool.
# Under nodePool, disks are from github.com/GoogleCloudPlatform/cluster-autoscaler at 7d25050, and the rest from
# DOC kubernetes-engine/docs/how-to/gpu-bandwidth-gpudirect-tcpx and the AI Hypercomputer guides to GKE clusters.
# The -nolssd types and the limits of compact placement are from that autoscaler too. Capacities are from DOC
# compute/docs/accelerator-optimized-machines, and A3 Edge's from the autoscaler.
version: 1
# CEA: the first on Standard clusters, and the others on Autopilot.
installerNamespaces: [kube-system, gpudirect-system, rdma-system]
pluginWaitSeconds: 600
# These and each machine's topology: CT examples/gke-a*, in kueue-configuration.yaml.tftpl and the NCCL JobSets.
topologyLevels: [cloud.google.com/gce-topology-block, cloud.google.com/gce-topology-subblock, cloud.google.com/gce-topology-host, kubernetes.io/hostname]
createComputeDomains: true
# The first two are those of the guides in kubernetes-sigs/dra-driver-nvidia-gpu.
draDriverNamespaces: [nvidia-dra-driver-gpu, dra-driver-nvidia-gpu, kube-system]
machines:
  a3-highgpu-8g:
    source: XPK src/xpk/core/system_characteristics.py; CEA gpudirect-tcpx/nccl-test-latest.yaml
    aliases: [a3-high]
    instanceTypes: [a3-highgpu-8g, a3-highgpu-8g-nolssd]
    accelerator: nvidia-h100-80gb
    gpus: 8
    taints: ["nvidia.com/gpu=present:NoSchedule"]
    stack: tcpx
    nics: 4
    networks: [vpc1, vpc2, vpc3, vpc4]
    topology: {level: kubernetes.io/hostname}
    bandwidth: {floor: 60, source: CHS deploy/helm/health_checks/nccl_healthcheck/a3.yaml}
    nodePool:
      gkeVersions: [1.30.0-gke.0, 1.34.5-gke.1153000, 1.35.2-gke.1485000]
      localSSDs: 16
      maxCompactNodes: 96

  a3-edgegpu-8g:
    basedOn: a3-highgpu-8g
    source: DOC ai-hypercomputer/docs/nccl/test-gke-custom-a3-edge
    aliases: [a3-edge]
    instanceTypes: [a3-edgegpu-8g, a3-edgegpu-8g-nolssd]
    bandwidth: {floor: null, source: CHS has no floor for it}
    capacities: [OnDemand, Spot, Reservation]
    unconfirmed:
      nics: assumed equal to A3 High's
      env: A3 High's, CPU bindings included

  a3-megagpu-8g:
    source: XPK src/xpk/core/system_characteristics.py; CEA gpudirect-tcpxo/nccl-test-latest.yaml
    aliases: [a3-mega]
    instanceTypes: [a3-megagpu-8g, a3-megagpu-8g-nolssd]
    accelerator: nvidia-h100-mega-80gb
    gpus: 8
    taints: ["nvidia.com/gpu=present:NoSchedule"]
    stack: tcpxo
    nics: 8
    networks: [vpc1, vpc2, vpc3, vpc4, vpc5, vpc6, vpc7, vpc8]
    topology: {level: kubernetes.io/hostname}
    bandwidth: {floor: 150, source: CHS deploy/helm/health_checks/nccl_healthcheck/a3plus.yaml}
    nodePool:
      gkeVersions: [1.30.4-gke.1129000, 1.31.1-gke.2008000, 1.32.2-gke.1489001]
      localSSDs: 16
      maxCompactNodes: 96

  a3-ultragpu-8g:
    source: XPK src/xpk/core/system_characteristics.py; CEA gpudirect-rdma/nccl-test.yaml
    aliases: [a3-ultra]
    instanceTypes: [a3-ultragpu-8g, a3-ultragpu-8g-nolssd]
    capacities: [Spot, FlexStart, Queued, Reservation]
    accelerator: nvidia-h200-141gb
    gpus: 8
    taints: ["nvidia.com/gpu=present:NoSchedule"]
    stack: rdma
    nics: 8
    networks: [rdma-0, rdma-1, rdma-2, rdma-3, rdma-4, rdma-5, rdma-6, rdma-7]
    sharedByClaims: true # github.com/kubernetes-sigs/dranet at f258477, examples/demo_nvidia_dranet
    optionalNetwork: gvnic-1 # CEA gpudirect-rdma/nccl-test-autopilot.yaml
    env: # CT examples/machine-learning/a3-ultragpu-8g/nemo-framework/Dockerfile
      NCCL_CROSS_NIC: 0
      NCCL_NET_GDR_LEVEL: PIX
      NCCL_NVLS_CHUNKSIZE: 524288
      NCCL_P2P_NET_CHUNKSIZE: 131072
      NCCL_TUNER_CONFIG_PATH: /usr/local/gib/configs/tuner_config_a3u.txtpb
    topology: {level: kubernetes.io/hostname}
    bandwidth: {floor: 250, source: CHS deploy/helm/health_checks/nccl_healthcheck/a3ultra.yaml}
    nodePool:
      gkeVersions: [1.31.4-gke.1183000]
      diskType: hyperdisk-balanced
      localSSDs: 32
      maxCompactNodes: 96
      compactFlexStart: true # CT

  a4-highgpu-8g:
    basedOn: a3-ultragpu-8g
    source: XPK src/xpk/core/system_characteristics.py; CEA gpudirect-rdma/nccl-test-a4.yaml
    aliases: [a4, a4-high]
    instanceTypes: [a4-highgpu-8g, a4-highgpu-8g-nolssd]
    capacities: [Spot, FlexStart, Queued, Reservation]
    accelerator: nvidia-b200
    env:
      NCCL_TUNER_CONFIG_PATH: /usr/local/gib/configs/tuner_config_a4.txtpb # REC
    bandwidth: {floor: 250, source: CHS deploy/helm/health_checks/nccl_healthcheck/a4.yaml}
    nodePool: {gkeVersions: [1.32.2-gke.1475000], maxCompactNodes: 1500}

  a4x-highgpu-4g:
    source: CEA gpudirect-rdma/nccl-test-imex-a4x.yaml; CT examples/gke-a4x/nccl-jobset-example.yaml
    aliases: [a4x, a4x-high]
    instanceTypes: [a4x-highgpu-4g, a4x-highgpu-4g-nolssd]
    accelerator: nvidia-gb200
    gpus: 4
    nodeSelector: {kubernetes.io/arch: arm64}
    taints: ["nvidia.com/gpu=present:NoSchedule", "kubernetes.io/arch=arm64:NoSchedule"]
    stack: rdma
    defaultRelease: v1.1.0 # CEA gpudirect-rdma/nccl-rdma-installer-a4x.yaml
    nics: 4
    networks: [rdma-0, rdma-1, rdma-2, rdma-3]
    optionalNetwork: gvnic-1
    computeDomain: true
    pluginImage: us-docker.pkg.dev/gce-ai-infra/gpudirect-gib/nccl-plugin-gib-arm64 # the same file
    manifests:
      nccl-rdma-installer: https://raw.githubusercontent.com/GoogleCloudPlatform/container-engine-accelerators/master/gpudirect-rdma/nccl-rdma-installer-a4x.yaml
    env:
      NCCL_PXN_C2C: 1
    topology: {level: cloud.google.com/gce-topology-subblock, required: true}
    bandwidth:
      source: CHS deploy/helm/health_checks/nccl_healthcheck/a4x.yaml; CEA gpudirect-rdma/nccl-test-imex-a4x.yaml
      floor: 160
      image: us-docker.pkg.dev/gce-ai-infra/gpudirect-gib/nccl-plugin-gib-diagnostic-arm64:v1.1.0
      env: {NCCL_MNNVL_ENABLE: 0} # NVLink between the nodes would leave the NICs idle.
    nodePool:
      gkeVersions: [1.32.8-gke.1108000, 1.33.4-gke.1036000]
      diskType: hyperdisk-balanced
      localSSDs: 4
      topology: 1x72
      maxNodes: 18
      reservationOnly: true
    unconfirmed:
      env: all but NCCL_NET are from third-party scripts, and the tuner's file is unknown

  a4x-maxgpu-4g-metal:
    source: CEA gpudirect-rdma/nccl-test-a4x-max.yaml; CT examples/gke-a4x-max-bm
    aliases: [a4x-max]
    neverAssumed: true
    instanceTypes: [a4x-maxgpu-4g-metal, a4x-maxgpu-4g-metal-nolssd]
    accelerator: nvidia-gb300
    gpus: 4
    nodeSelector: {kubernetes.io/arch: arm64}
    taints: ["nvidia.com/gpu=present:NoSchedule", "kubernetes.io/arch=arm64:NoSchedule"]
    stack: rdma
    nics: 8
    dranet: true
    computeDomain: true
    # The workload's image brings gIB and its settings, which the node's directory would hide.
    pluginInImage: true
    omitMounts: [gib]
    libraryPath: [/usr/local/nvidia/lib64]
    env: {NCCL_IB_ADAPTIVE_ROUTING: null, NCCL_IB_FIFO_TC: null, NCCL_IB_QPS_PER_CONNECTION: null, NCCL_IB_TC: null,
      NCCL_NET: null, NCCL_SOCKET_IFNAME: null}
    capabilities: [IPC_LOCK]
    daemonSets: [asapd-lite]
    manifests:
      asapd-lite: https://raw.githubusercontent.com/GoogleCloudPlatform/container-engine-accelerators/master/asapd-lite-installer/asapd-lite-installer-a4x-max-bm-cos.yaml
    topology: {level: cloud.google.com/gce-topology-subblock, required: true}
    bandwidth:
      source: CT examples/gke-a4x-max-bm/nccl-jobset-example.yaml; CHS has no floor for it
      image: us-docker.pkg.dev/gce-ai-infra/gpudirect-gib/nccl-gib-a4x-max-arm64:v1.1.1
      env: {NCCL_MNNVL_ENABLE: 0}
    nodePool:
      gkeVersions: [1.34.3-gke.1318000, 1.35.0-gke.2745000] # AICR
      diskType: hyperdisk-balanced
      localSSDs: 4
      fixedSize: true
      topology: 1x72
      maxNodes: 18
      reservationOnly: true
      labels: {cloud.google.com/gke-dpv2-unified-cni: cni-migration}
      hugePages: 4096
      unshielded: true

  # Machines with no GPUDirect stack get scheduling only.

  a3-highgpu-1g:
    source: &plain CT pkg/config/machine_mappings.json; XPK src/xpk/core/system_characteristics.py
    instanceTypes: [a3-highgpu-1g, a3-highgpu-1g-nolssd]
    capacities: &small [Spot, FlexStart, Queued]
    accelerator: nvidia-h100-80gb
    gpus: 1
    taints: ["nvidia.com/gpu=present:NoSchedule"]
  a3-highgpu-2g: {basedOn: a3-highgpu-1g, gpus: 2, source: *plain, instanceTypes: [a3-highgpu-2g, a3-highgpu-2g-nolssd], capacities: *small}
  a3-highgpu-4g: {basedOn: a3-highgpu-1g, gpus: 4, source: *plain, instanceTypes: [a3-highgpu-4g, a3-highgpu-4g-nolssd], capacities: *small}

  a2-highgpu-1g: {basedOn: a3-highgpu-1g, accelerator: nvidia-tesla-a100, source: *plain}
  a2-highgpu-2g: {basedOn: a2-highgpu-1g, gpus: 2, source: *plain}
  a2-highgpu-4g: {basedOn: a2-highgpu-1g, gpus: 4, source: *plain}
  a2-highgpu-8g: {basedOn: a2-highgpu-1g, gpus: 8, source: *plain}
  a2-megagpu-16g: {basedOn: a2-highgpu-1g, gpus: 16, source: *plain}

  # CT's mapping file labels these nvidia-tesla-a100, against its own manual.
  a2-ultragpu-1g:
    basedOn: a3-highgpu-1g
    source: &ultra CT docs/gpu-support.md
    instanceTypes: [a2-ultragpu-1g, a2-ultragpu-1g-nolssd]
    accelerator: nvidia-a100-80gb
  a2-ultragpu-2g: {basedOn: a2-ultragpu-1g, gpus: 2, source: *ultra, instanceTypes: [a2-ultragpu-2g, a2-ultragpu-2g-nolssd]}
  a2-ultragpu-4g: {basedOn: a2-ultragpu-1g, gpus: 4, source: *ultra, instanceTypes: [a2-ultragpu-4g, a2-ultragpu-4g-nolssd]}
  a2-ultragpu-8g: {basedOn: a2-ultragpu-1g, gpus: 8, source: *ultra, instanceTypes: [a2-ultragpu-8g, a2-ultragpu-8g-nolssd]}

  g2-standard-12: {basedOn: a3-highgpu-1g, accelerator: nvidia-l4, source: *plain}
  g2-standard-4: {basedOn: g2-standard-12, source: *plain, unconfirmed: &count {gpus: not in the sources}}
  g2-standard-8: {basedOn: g2-standard-12, source: *plain, unconfirmed: *count}
  g2-standard-16: {basedOn: g2-standard-12, source: *plain}
  g2-standard-32: {basedOn: g2-standard-12, source: *plain, unconfirmed: *count}
  g2-standard-24: {basedOn: g2-standard-12, gpus: 2, source: *plain}
  g2-standard-48: {basedOn: g2-standard-12, gpus: 4, source: *plain}
  g2-standard-96: {basedOn: g2-standard-12, gpus: 8, source: *plain}

  g4-standard-48: {basedOn: a3-highgpu-1g, accelerator: nvidia-rtx-pro-6000, source: *plain}
  g4-standard-96: {basedOn: g4-standard-48, gpus: 2, source: *plain}
  g4-standard-192: {basedOn: g4-standard-48, gpus: 4, source: *plain}
  g4-standard-384: {basedOn: g4-standard-48, gpus: 8, source: *plain}
  # An eighth, a quarter and a half of a GPU.
  g4-standard-6: {basedOn: g4-standard-48, source: *plain, unconfirmed: &part {gpus: a fraction that is assumed to count as one}}
  g4-standard-12: {basedOn: g4-standard-48, source: *plain, unconfirmed: *part}
  g4-standard-24: {basedOn: g4-standard-48, source: *plain, unconfirmed: *part}

  n1-t4:
    basedOn: a3-highgpu-1g
    source: *plain
    aliases: [t4]
    instanceTypes: ["n1-*"]
    accelerator: nvidia-tesla-t4
    gpus: 4
    nodePool: {gpuChoices: [1, 2, 4]}
    unconfirmed:
      gpus: each node pool chooses 1, 2 or 4
