# GPUDirect-TCPX. machines.yaml has the key to the sources.
version: 1
stacks:
  tcpx:
    source: CEA gpudirect-tcpx/nccl-test-latest.yaml
    defaultMachine: a3-highgpu-8g
    defaultRelease: v3.1.12
    firstInterface: 1
    mtu: 8244 # DOC kubernetes-engine/docs/how-to/gpu-bandwidth-gpudirect-tcpx
    daemonSets: [nccl-tcpx-installer, device-injector] # CEA gpudirect-tcpx, nri_device_injector
    installer: {name: nccl-tcpx-installer, images: [gpudirect-tcpx/nccl-plugin-gpudirecttcpx-dev]}
    manifests:
      nccl-tcpx-installer: https://raw.githubusercontent.com/GoogleCloudPlatform/container-engine-accelerators/master/gpudirect-tcpx/nccl-tcpx-installer.yaml
      device-injector: https://raw.githubusercontent.com/GoogleCloudPlatform/container-engine-accelerators/master/nri_device_injector/nri-device-injector.yaml
    plugin: # CEA gpudirect-tcpx/nccl-tcpx-installer.yaml
      nodeDirectory: /usr/local/nvidia
      podDirectory: /usr/local/tcpx # CHS deploy/helm/health_checks/nccl_healthcheck/a3.yaml
      image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/nccl-plugin-gpudirecttcpx-dev
      command: [/bin/sh, -c, '/scripts/container_entry.sh install --install-nccl && cp -R /var/lib/tcpx/. /target']
    transport: GPUDirectTCPX_v7 # OX src/nccl_plugin.cc
    libraryPath: [/usr/local/nvidia/lib64]
    capabilities: [IPC_LOCK]
    mounts:
      # Read-only, as the GPU device plugin mounts it: CEA cmd/nvidia_gpu/nvidia_gpu.go.
      - {name: nvidia-lib, hostPath: /home/kubernetes/bin/nvidia/lib64, mountPath: /usr/local/nvidia/lib64, readOnly: true}
    bandwidth:
      source: CEA gpudirect-tcpx/nccl-test-latest.yaml and nccl-config.yaml
      image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/nccl-plugin-gpudirecttcpx-dev:v3.1.9
      program: /third_party/nccl-tests-mpi/build/all_gather_perf
      cpus: 0-7,104-111,52-59,156-163
    hostNetwork: # CEA gpudirect-tcpx/nccl-test.yaml
      privilegedDaemon: true
      omitMounts: [sys, proc-sys]

    env: # CEA+ gpudirect-tcpx/README.md
      NCCL_BUFFSIZE: 4194304
      NCCL_CROSS_NIC: 0
      NCCL_DYNAMIC_CHUNK_SIZE: 524288
      NCCL_GPUDIRECTTCPX_CTRL_DEV: eth0
      NCCL_GPUDIRECTTCPX_PROGRAM_FLOW_STEERING_WAIT_MICROS: 500000
      NCCL_GPUDIRECTTCPX_RX_BINDINGS: eth1:22-35,126-139;eth2:22-35,126-139;eth3:74-87,178-191;eth4:74-87,178-191
      NCCL_GPUDIRECTTCPX_SOCKET_IFNAME: eth1,eth2,eth3,eth4
      NCCL_GPUDIRECTTCPX_TX_BINDINGS: eth1:8-21,112-125;eth2:8-21,112-125;eth3:60-73,164-177;eth4:60-73,164-177
      NCCL_NET_GDR_LEVEL: PIX
      NCCL_NSOCKS_PERTHREAD: 4
      NCCL_P2P_NET_CHUNKSIZE: 524288
      NCCL_P2P_NVL_CHUNKSIZE: 1048576
      NCCL_P2P_PCI_CHUNKSIZE: 524288
      NCCL_P2P_PXN_LEVEL: 0
      NCCL_PROTO: Simple
      NCCL_SOCKET_IFNAME: eth0
      NCCL_SOCKET_NTHREADS: 1

    daemon:
      source: CEA gpudirect-tcpx/nccl-test-latest.yaml
      name: tcpx-daemon
      image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/tcpgpudmarxd-dev
      imagePullPolicy: Always
      command: [/tcpgpudmarxd/build/app/tcpgpudmarxd]
      capabilities: [NET_ADMIN]
      env: {LD_LIBRARY_PATH: /usr/local/nvidia/lib64}
      devices: [/dev/nvidia0, /dev/nvidia1, /dev/nvidia2, /dev/nvidia3, /dev/nvidia4, /dev/nvidia5, /dev/nvidia6,
        /dev/nvidia7, /dev/nvidiactl, /dev/nvidia-uvm]
      mounts:
        - {name: nvidia-lib, hostPath: /home/kubernetes/bin/nvidia/lib64, mountPath: /usr/local/nvidia/lib64}
        - {name: sys, hostPath: /sys, mountPath: /hostsysfs, mustWrite: true}
        - {name: proc-sys, hostPath: /proc/sys, mountPath: /hostprocsysfs, mustWrite: true}
      # Google's samples share the socket by taking over the workload's /tmp. The variable (OX src/net_tcpx.cc)
      # avoids that.
      socket: {directory: /run/tcpx, flag: --uds_path, variable: NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX}
      guaranteed: {cpu: 1, memory: 2Gi} # CEA gpudirect-tcpx/nccl-test-latest-autopilot.yaml

    releases:
      v3.1.9:
        source: CEA+ gpudirect-tcpx/README.md
        daemon: v2.0.12
        # The backslashes and quotes are part of the last argument: CEA gpudirect-tcpx/nccl-test-latest.yaml.
        daemonArgs: [--gpu_nic_preset, a3vm, --gpu_shmem_type, fd, --uds_path, /run/tcpx, --setup_param, '\"--verbose 128 2 0 \"']
        env: {NCCL_ALGO: Ring}
      v3.1.12:
        basedOn: v3.1.9
        source: CEA+ gpudirect-tcpx/README.md
        note: the pair for GKE 1.34 and later
        daemon: v2.0.15
        env:
          NCCL_ALGO: Ring,Tree
          NCCL_NET: GPUDirectTCPX_v7 # FIELD's lab 18 logs this name from this tag.
