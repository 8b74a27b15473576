# Wired by commit f53361e in a sandbox, and read while it waited for the pool in pool-high.yaml.
apiVersion: v1
kind: Pod
metadata:
  annotations:
    devices.gke.io/container.tcpx-daemon: |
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
    gpudirect.dev/inject: auto
    gpudirect.dev/injected: machine=a3-highgpu-8g,stack=tcpx,release=v3.1.12,pool=high
    gpudirect.dev/needs: daemon=tcpx-daemon,nics=4
    networking.gke.io/default-interface: eth0
    networking.gke.io/interfaces: |
      [
        {"interfaceName":"eth0","network":"default"},
        {"interfaceName":"eth1","network":"high-gpu-1"},
        {"interfaceName":"eth2","network":"high-gpu-2"},
        {"interfaceName":"eth3","network":"high-gpu-3"},
        {"interfaceName":"eth4","network":"high-gpu-4"}
      ]
  creationTimestamp: "2026-12-26T07:44:13Z"
  generation: 1
  labels:
    gpudirect.dev/waiting-for: high
    gpudirect.dev/wired-for: v3.1.12
  name: train
  namespace: team
  resourceVersion: "267"
  uid: 230968af-110a-47cb-8a61-9b096f6f3a28
spec:
  containers:
  - env:
    - name: LD_LIBRARY_PATH
      value: /usr/local/nvidia/lib64
    - name: NCCL_ALGO
      value: Ring,Tree
    - name: NCCL_BUFFSIZE
      value: "4194304"
    - name: NCCL_CROSS_NIC
      value: "0"
    - name: NCCL_DYNAMIC_CHUNK_SIZE
      value: "524288"
    - name: NCCL_GPUDIRECTTCPX_CTRL_DEV
      value: eth0
    - name: NCCL_GPUDIRECTTCPX_PROGRAM_FLOW_STEERING_WAIT_MICROS
      value: "500000"
    - name: NCCL_GPUDIRECTTCPX_RX_BINDINGS
      value: eth1:22-35,126-139;eth2:22-35,126-139;eth3:74-87,178-191;eth4:74-87,178-191
    - name: NCCL_GPUDIRECTTCPX_SOCKET_IFNAME
      value: eth1,eth2,eth3,eth4
    - name: NCCL_GPUDIRECTTCPX_TX_BINDINGS
      value: eth1:8-21,112-125;eth2:8-21,112-125;eth3:60-73,164-177;eth4:60-73,164-177
    - name: NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX
      value: /run/tcpx
    - name: NCCL_NET
      value: GPUDirectTCPX_v7
    - name: NCCL_NET_GDR_LEVEL
      value: PIX
    - name: NCCL_NSOCKS_PERTHREAD
      value: "4"
    - name: NCCL_P2P_NET_CHUNKSIZE
      value: "524288"
    - name: NCCL_P2P_NVL_CHUNKSIZE
      value: "1048576"
    - name: NCCL_P2P_PCI_CHUNKSIZE
      value: "524288"
    - name: NCCL_P2P_PXN_LEVEL
      value: "0"
    - name: NCCL_PROTO
      value: Simple
    - name: NCCL_SOCKET_IFNAME
      value: eth0
    - name: NCCL_SOCKET_NTHREADS
      value: "1"
    image: app
    imagePullPolicy: Always
    name: main
    resources:
      limits:
        networking.gke.io.networks/high-gpu-1: "1"
        networking.gke.io.networks/high-gpu-1.IP: "1"
        networking.gke.io.networks/high-gpu-2: "1"
        networking.gke.io.networks/high-gpu-2.IP: "1"
        networking.gke.io.networks/high-gpu-3: "1"
        networking.gke.io.networks/high-gpu-3.IP: "1"
        networking.gke.io.networks/high-gpu-4: "1"
        networking.gke.io.networks/high-gpu-4.IP: "1"
        nvidia.com/gpu: "8"
      requests:
        networking.gke.io.networks/high-gpu-1: "1"
        networking.gke.io.networks/high-gpu-1.IP: "1"
        networking.gke.io.networks/high-gpu-2: "1"
        networking.gke.io.networks/high-gpu-2.IP: "1"
        networking.gke.io.networks/high-gpu-3: "1"
        networking.gke.io.networks/high-gpu-3.IP: "1"
        networking.gke.io.networks/high-gpu-4: "1"
        networking.gke.io.networks/high-gpu-4.IP: "1"
        nvidia.com/gpu: "8"
    securityContext:
      capabilities:
        add:
        - IPC_LOCK
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-4b446
      readOnly: true
    - mountPath: /usr/local/nvidia/lib64
      name: gpudirect-nvidia-lib
      readOnly: true
    - mountPath: /dev/shm
      name: gpudirect-shm
    - mountPath: /run/tcpx
      name: gpudirect-socket
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  initContainers:
  - args:
    - --gpu_nic_preset
    - a3vm
    - --gpu_shmem_type
    - fd
    - --uds_path
    - /run/tcpx
    - --setup_param
    - \"--verbose 128 2 0 \"
    command:
    - /tcpgpudmarxd/build/app/tcpgpudmarxd
    env:
    - name: LD_LIBRARY_PATH
      value: /usr/local/nvidia/lib64
    image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/tcpgpudmarxd-dev:v2.0.15
    imagePullPolicy: Always
    name: tcpx-daemon
    resources: {}
    restartPolicy: Always
    securityContext:
      capabilities:
        add:
        - NET_ADMIN
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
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
    - mountPath: /run/tcpx
      name: gpudirect-socket
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-h100-80gb
    cloud.google.com/gke-nodepool: gpudirect-high
    cloud.google.com/gke-spot: "true"
    topology.kubernetes.io/zone: us-central1-a
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Never
  schedulerName: default-scheduler
  schedulingGates:
  - name: gpudirect.dev/provisioning
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  - effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
  - effect: NoSchedule
    key: team
    operator: Equal
    value: a
  volumes:
  - name: kube-api-access-4b446
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          items:
          - key: ca.crt
            path: ca.crt
          name: kube-root-ca.crt
      - downwardAPI:
          items:
          - fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
            path: namespace
  - hostPath:
      path: /home/kubernetes/bin/nvidia/lib64
      type: ""
    name: gpudirect-nvidia-lib
  - hostPath:
      path: /sys
      type: ""
    name: gpudirect-sys
  - hostPath:
      path: /proc/sys
      type: ""
    name: gpudirect-proc-sys
  - emptyDir: {}
    name: gpudirect-no-token
  - emptyDir: {}
    name: gpudirect-socket
  - emptyDir:
      medium: Memory
    name: gpudirect-shm
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: "2026-12-26T07:44:13Z"
    message: Scheduling is blocked due to non-empty scheduling gates
    reason: SchedulingGated
    status: "False"
    type: PodScheduled
  phase: Pending
  qosClass: BestEffort
