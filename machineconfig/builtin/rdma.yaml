# GPUDirect-RDMA, through Google's gIB plugin. machines.yaml has the key to the sources.
version: 1
stacks:
  rdma:
    source: CEA gpudirect-rdma/nccl-test.yaml
    defaultRelease: v1.1.1
    firstInterface: 2
    mtu: 8896 # CT examples/gke-a*
    roce: true
    daemonSets: [nccl-rdma-installer] # CEA gpudirect-rdma
    installer: {name: nccl-rdma-installer, images: [gpudirect-gib/nccl-plugin-gib, gpudirect-gib/nccl-plugin-gib-arm64]}
    manifests:
      nccl-rdma-installer: https://raw.githubusercontent.com/GoogleCloudPlatform/container-engine-accelerators/master/gpudirect-rdma/nccl-rdma-installer.yaml
    plugin: # REC src/helm-charts/a4/jobset/templates/workload-jobset.yaml
      nodeDirectory: /usr/local/gib
      podDirectory: /usr/local/gib
      image: us-docker.pkg.dev/gce-ai-infra/gpudirect-gib/nccl-plugin-gib
      command: [/bin/sh, -c, '/scripts/container_entry.sh install --install-nccl && cp -R /var/lib/gib/. /target']
    transport: gIB # CT examples/gke-a3-ultragpu, gke-a4 and gke-a4x
    anyInterfaceName: true # DOC ai-hypercomputer/docs/nccl/collect-and-understand uses gpu0rdma0 and so on
    libraryPath: [/usr/local/gib/lib64, /usr/local/nvidia/lib64] # the same page
    mounts: # Read-only as in CEA gpudirect-rdma/nccl-test-autopilot.yaml.
      - {name: nvidia, hostPath: /home/kubernetes/bin/nvidia, mountPath: /usr/local/nvidia, readOnly: true}
      - {name: gib, hostPath: /home/kubernetes/bin/gib, mountPath: /usr/local/gib, readOnly: true}
    bandwidth:
      source: CEA gpudirect-rdma/nccl-test.yaml; CT examples/gke-a4x/nccl-jobset-example.yaml
      image: us-docker.pkg.dev/gce-ai-infra/gpudirect-gib/nccl-plugin-gib-diagnostic:v1.1.1
      program: /third_party/nccl-tests/build/all_gather_perf
    hostNetwork: # REC src/helm-charts/a4/jobset/templates/workload-jobset.yaml
      privilegedWorkload: true

    env: # CT examples/machine-learning/a3-ultragpu-8g/nemo-framework/Dockerfile
      NCCL_IB_ADAPTIVE_ROUTING: 1
      NCCL_IB_FIFO_TC: 84
      NCCL_IB_QPS_PER_CONNECTION: 4
      NCCL_IB_TC: 52
      NCCL_NET: gIB # NCCL then fails, where it would have fallen back to TCP
      NCCL_SOCKET_IFNAME: eth0 # REC
    freeEnv: [NCCL_SOCKET_IFNAME]
    unconfirmed:
      env: second-hand, from a file that says it mirrors gIB's set_nccl_env.sh; what gIB's checker enforces is unknown

    releases:
      v1.1.0: {source: CEA gpudirect-rdma/nccl-rdma-installer-a4x.yaml}
      v1.1.1: {source: CEA gpudirect-rdma/nccl-rdma-installer.yaml}
      v1.1.2: {source: DOC ai-hypercomputer/docs/nccl/release-notes-x86}
