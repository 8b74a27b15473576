# A training job as a team wired it by hand for A3 Mega.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {app: train}
      annotations:
        team: speech # Who pays.
        networking.gke.io/default-interface: eth0
        networking.gke.io/interfaces: |
          [
            {"network": "default", "interfaceName": "eth0"},
            {"network": "fabric-1", "interfaceName": "eth1"},
            {"network": "fabric-2", "interfaceName": "eth2"},
            {"network": "fabric-3", "interfaceName": "eth3"},
            {"network": "fabric-4", "interfaceName": "eth4"},
            {"network": "fabric-5", "interfaceName": "eth5"},
            {"network": "fabric-6", "interfaceName": "eth6"},
            {"network": "fabric-7", "interfaceName": "eth7"},
            {"network": "fabric-8", "interfaceName": "eth8"}
          ]
        devices.gke.io/container.tcpxo-daemon: |
          - path: /dev/dmabuf_import_helper
          - path: /dev/nvidiactl
          - path: /dev/nvidia-uvm
          - path: /dev/nvidia0
          - path: /dev/nvidia1
          - path: /dev/nvidia2
          - path: /dev/nvidia3
          - path: /dev/nvidia4
          - path: /dev/nvidia5
          - path: /dev/nvidia6
          - path: /dev/nvidia7
    spec:
      restartPolicy: Never

      nodeSelector:
        cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb
        topology.kubernetes.io/zone: us-east4-a

      tolerations:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}

      containers:
        # It must match the plugin on the nodes.
        - name: tcpxo-daemon
          image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.18
          command: [bash, -c]
          args:
            - |
              set -e
              echo starting
              chmod +x /fts/entrypoint_rxdm_container.sh
              exec /fts/entrypoint_rxdm_container.sh --num_hops=2 \
                --num_nics=8
          env:
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
          securityContext:
            capabilities: {add: [NET_ADMIN, NET_BIND_SERVICE]}
          volumeMounts:
            - {name: driver, mountPath: /usr/local/nvidia/lib64}
            - {name: sysfs, mountPath: /hostsysfs}
            - {name: sysctl, mountPath: /hostprocsysfs}

        - name: trainer
          image: registry.example/trainer:1
          env:
            - name: LD_LIBRARY_PATH
              value: /usr/local/nvidia/lib64
            - name: NCCL_SOCKET_IFNAME
              value: eth0
            # Gloo takes the same NIC.
            - name: GLOO_SOCKET_IFNAME
              value: $(NCCL_SOCKET_IFNAME)
            - name: NCCL_DEBUG
              value: INFO
            - name: NCCL_FASTRAK_NUM_FLOWS
              value: "2"
          resources:
            limits:
              nvidia.com/gpu: 8
              networking.gke.io.networks/fabric-1: 1
              networking.gke.io.networks/fabric-1.IP: 1
          volumeMounts:
            - {name: driver, mountPath: /usr/local/nvidia/lib64, readOnly: true}
            - {name: apertures, mountPath: /dev/aperture_devices}
            - {name: shm, mountPath: /dev/shm}

        - name: monitor
          image: registry.example/monitor:1
          volumeMounts:
            - {name: sysfs, mountPath: /host/sys}

      volumes:
        - {name: driver, hostPath: {path: /home/kubernetes/bin/nvidia/lib64}}
        - {name: apertures, hostPath: {path: /dev/aperture_devices}}
        - {name: sysfs, hostPath: {path: /sys}}
        - {name: sysctl, hostPath: {path: /proc/sys}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 64Gi}}
