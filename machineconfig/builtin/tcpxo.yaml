# GPUDirect-TCPXO. machines.yaml has the key to the sources.
version: 1
stacks:
  tcpxo:
    source: CEA gpudirect-tcpxo/nccl-test-latest.yaml
    defaultRelease: v1.0.15
    firstInterface: 1
    mtu: 8244 # DOC kubernetes-engine/docs/how-to/gpu-bandwidth-gpudirect-tcpx
    daemonSets: [nccl-tcpxo-installer, device-injector] # CEA gpudirect-tcpxo, nri_device_injector
    installer: {name: nccl-tcpxo-installer, images: [gpudirect-tcpxo/nccl-plugin-gpudirecttcpx-dev]}
    manifests:
      nccl-tcpxo-installer: https://raw.githubusercontent.com/GoogleCloudPlatform/container-engine-accelerators/master/gpudirect-tcpxo/nccl-tcpxo-installer.yaml
      device-injector: https://raw.githubusercontent.com/GoogleCloudPlatform/container-engine-accelerators/master/nri_device_injector/nri-device-injector.yaml
    plugin: # CEA gpudirect-tcpxo/nccl-tcpxo-installer.yaml
      nodeDirectory: /usr/local/nvidia
      podDirectory: /usr/local/tcpxo # CHS
      needsInstaller: true # It loads a kernel module, and fills /dev/aperture_devices.
      image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/nccl-plugin-gpudirecttcpx-dev
      command: [/bin/sh, -c, 'bash /scripts/container_entry.sh install --install-nccl && cp -R /var/lib/tcpxo/. /target']
    transport: FasTrak # OXO tcpdirect_plugin/fastrak_offload/fastrak_plugin.cc
    libraryPath: [/usr/local/nvidia/lib64]
    mounts:
      # Read-only, as the GPU device plugin mounts it: CEA cmd/nvidia_gpu/nvidia_gpu.go.
      - {name: nvidia-lib, hostPath: /home/kubernetes/bin/nvidia/lib64, mountPath: /usr/local/nvidia/lib64, readOnly: true}
      - {name: aperture-devices, hostPath: /dev/aperture_devices, mountPath: /dev/aperture_devices, mustWrite: true}
    bandwidth:
      source: CEA gpudirect-tcpxo/nccl-test-latest.yaml; OXO tcpxo_scripts/demo-run-nccl-test-tcpxo-via-mpi.sh
      # The plugin's own image, so with the release's tag it has the CUDA that the release needs.
      image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/nccl-plugin-gpudirecttcpx-dev
      program: /third_party/nccl-tests-mpi/build/all_gather_perf
      cpus: 32-63
    hostNetwork: # CEA gpudirect-tcpxo/nccl-test.yaml
      privilegedDaemon: true
      privilegedWorkload: true
      omitMounts: [sys, proc-sys, aperture-devices]
      omitEnv: [NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY]

    env: # OXO tcpxo_scripts/nccl-env-profile.sh; CEA gpudirect-tcpxo/README.md
      CUDA_VISIBLE_DEVICES: 0,1,2,3,4,5,6,7
      NCCL_BUFFSIZE: 8388608
      NCCL_CROSS_NIC: 0
      NCCL_FASTRAK_CTRL_DEV: eth0
      NCCL_FASTRAK_ENABLE_CONTROL_CHANNEL: 0
      NCCL_FASTRAK_ENABLE_HOTPATH_LOGGING: 0
      NCCL_FASTRAK_IFNAME: eth1,eth2,eth3,eth4,eth5,eth6,eth7,eth8
      NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY: /dev/aperture_devices # CEA gpudirect-tcpxo/nccl-test-latest.yaml
      NCCL_FASTRAK_NUM_FLOWS: 2
      NCCL_FASTRAK_USE_LLCM: 1
      NCCL_FASTRAK_USE_SNAP: 1
      NCCL_LIB_DIR: /usr/local/nvidia/lib64 # for workloads that still source the script
      NCCL_MIN_NCHANNELS: 4
      NCCL_NET_GDR_LEVEL: PIX
      NCCL_P2P_NET_CHUNKSIZE: 524288
      NCCL_P2P_NVL_CHUNKSIZE: 1048576
      NCCL_P2P_PCI_CHUNKSIZE: 524288
      NCCL_SOCKET_IFNAME: eth0
    freeEnv: [CUDA_VISIBLE_DEVICES, NCCL_DEBUG, NCCL_DEBUG_SUBSYS, NCCL_LIB_DIR]
    policyVariable: NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE

    daemon:
      source: CEA gpudirect-tcpxo/nccl-test-latest.yaml
      name: tcpxo-daemon
      image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev
      imagePullPolicy: Always
      # exec lets SIGTERM reach the script, which then undoes its kernel tuning: OXO scripts/entrypoint_rxdm_container.sh.
      command: [/bin/sh, -c, 'chmod 755 /fts/entrypoint_rxdm_container.sh && exec /fts/entrypoint_rxdm_container.sh "$@"', rxdm]
      capabilities: [NET_ADMIN, NET_BIND_SERVICE]
      env: {LD_LIBRARY_PATH: /usr/local/nvidia/lib64}
      devices: [/dev/nvidia0, /dev/nvidia1, /dev/nvidia2, /dev/nvidia3, /dev/nvidia4, /dev/nvidia5, /dev/nvidia6,
        /dev/nvidia7, /dev/nvidiactl, /dev/nvidia-uvm, /dev/dmabuf_import_helper]
      mounts:
        - {name: nvidia-lib, hostPath: /home/kubernetes/bin/nvidia/lib64, mountPath: /usr/local/nvidia/lib64}
        - {name: sys, hostPath: /sys, mountPath: /hostsysfs, mustWrite: true}
        - {name: proc-sys, hostPath: /proc/sys, mountPath: /hostprocsysfs, mustWrite: true}
      # CEA gpudirect-tcpxo/best-practice.md allows 30 s for a start that it says takes about 30 s.
      startupSeconds: 120
      healthVariable: HEALTH_CHECK_LOG_FILE
      guaranteed: {cpu: 1, memory: 2Gi}
      unconfirmed:
        guaranteed: the amount that Google gives the TCPX daemon on Autopilot

    releases:
      v1.0.0:
        source: &notes CEA gpudirect-tcpxo/README.md
        daemon: v1.0.6-sctp
        daemonArgs: [--num_hops=2, --num_nics=8, --uid=, --alsologtostderr]
        env: {NCCL_ALGO: Ring, NCCL_DYNAMIC_CHUNK_SIZE: 524288, NCCL_PROTO: Simple}
      v1.0.1:
        basedOn: v1.0.0
        source: *notes
        daemon: v1.0.8
        env: {NCCL_ALGO: "Ring,Tree", NCCL_NVLS_ENABLE: 0, NCCL_TUNER_PLUGIN: libnccl-tuner.so}
      v1.0.2:
        basedOn: v1.0.1
        source: *notes
        env:
          NCCL_FASTRAK_PLUGIN_ACCEPT_TIMEOUT_MS: 600000
          NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE: /usr/local/nvidia/lib64/a3plus_guest_config.textproto
      v1.0.3:
        basedOn: v1.0.2
        source: *notes
        daemon: v1.0.9
        env: {NCCL_TUNER_CONFIG_PATH: /usr/local/nvidia/lib64/a3plus_tuner_config.textproto}
        unconfirmed:
          daemon: the release notes print v1.0.09, and Google's recipes use v1.0.9
      v1.0.4: {basedOn: v1.0.3, daemon: v1.0.10, source: *notes}
      v1.0.5:
        basedOn: v1.0.4
        source: *notes
        daemon: v1.0.11
        healthFile: /run/health-check # CEA gpudirect-tcpxo/best-practice.md
        env: {NCCL_DEBUG: WARN, NCCL_DEBUG_SUBSYS: "INIT,NET,ENV,COLL,GRAPH"}
      v1.0.6: {basedOn: v1.0.5, daemon: v1.0.12, source: *notes}
      v1.0.7: {basedOn: v1.0.6, daemon: v1.0.13_1, source: *notes}
      v1.0.8-1: {basedOn: v1.0.7, daemon: v1.0.14, source: *notes}
      v1.0.9-1:
        basedOn: v1.0.8-1
        source: *notes
        note: from here on the workload's image needs glibc 2.35
        daemon: v1.0.15
        env: {NCCL_PROTO: "Simple,LL128"}
        enforced: [NCCL_PROTO]
      v1.0.11: {basedOn: v1.0.9-1, daemon: v1.0.17, source: *notes}
      v1.0.12:
        basedOn: v1.0.11
        source: CEA gpudirect-tcpxo/README.md; OXO tcpxo_scripts/nccl-env-profile.sh
        daemon: v1.0.18
        # From this tag on, the daemon can write the NICs' counters, which the exporter reads: OXO
        # buffer_mgmt_daemon/fastrak_gpumem_manager.cc. Google's guide for A3 Mega VMs gives v1.0.21 this directory.
        daemonArgs: [--num_hops=2, --num_nics=8, --nic_metric_directory=/tmp]
        env:
          NCCL_ALGO: null
          NCCL_DYNAMIC_CHUNK_SIZE: null
          NCCL_NET: FasTrak # The name at every tag of OXO, whose first is this one. FIELD's lab 22 logs it.
          NCCL_NVLS_ENABLE: null
          NCCL_NVLSTREE_MAX_CHUNKSIZE: 131072
        # A node's policy file, copied in FIELD assets/lab-23/guest_config_enforced.txt. Its plugin tag is not given.
        enforced: [NCCL_BUFFSIZE, NCCL_CROSS_NIC, NCCL_FASTRAK_ENABLE_CONTROL_CHANNEL, NCCL_FASTRAK_ENABLE_HOTPATH_LOGGING,
          NCCL_FASTRAK_NUM_FLOWS, NCCL_FASTRAK_USE_LLCM, NCCL_FASTRAK_USE_SNAP, NCCL_MIN_NCHANNELS, NCCL_NET_GDR_LEVEL,
          NCCL_NVLSTREE_MAX_CHUNKSIZE, NCCL_P2P_NET_CHUNKSIZE, NCCL_P2P_NVL_CHUNKSIZE, NCCL_P2P_PCI_CHUNKSIZE, NCCL_PROTO]
      v1.0.13:
        basedOn: v1.0.12
        source: OXO tag v1.0.13
        daemon: v1.0.19
        unconfirmed:
          daemon: this pair is not in the release notes
          daemonArgs: assumed equal to v1.0.18's
      v1.0.14: {basedOn: v1.0.13, daemon: v1.0.20, daemonArgs: [--num_hops=2, --nic_metric_directory=/tmp], source: *notes}
      v1.0.15: {basedOn: v1.0.14, daemon: v1.0.21, source: *notes}
      v1.0.16:
        basedOn: v1.0.15
        source: OXO tag v1.0.16; CEA+ pull request 620
        note: the last build for CUDA 12
        daemon: v1.0.22
      v1.0.17:
        basedOn: v1.0.16
        source: OXO tag v1.0.17; CRE
        note: needs CUDA 13 in the workload's image, and driver R595
        daemon: v1.0.23
