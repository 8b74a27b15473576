# For `promtool test rules`, like tests.yaml. Each pod has a node of its name, and 60e9 a minute is 1 GB/s.
rule_files: [rendered.yaml]
tests:
  - name: only busy GPUs with traffic both ways on the primary NIC, and none on the GPU NICs, are a bypass
    interval: 1m
    input_series:
      # It has fallen back to TCP. A few packets still cross its GPU NIC.
      - {series: 'gpu_pod_nic_transmit_bytes_total{node="sockets", namespace="n", pod="sockets", stack="tcpxo", role="primary"}', values: 0+120e9x20}
      - {series: 'gpu_pod_nic_receive_bytes_total{node="sockets", namespace="n", pod="sockets", stack="tcpxo", role="primary"}', values: 0+120e9x20}
      - {series: 'gpu_pod_nic_transmit_bytes_total{node="sockets", namespace="n", pod="sockets", stack="tcpxo", role="gpu"}', values: 0+6e3x20}
      - {series: 'gpu_pod_nic_receive_bytes_total{node="sockets", namespace="n", pod="sockets", stack="tcpxo", role="gpu"}', values: 0+6e3x20}
      - {series: 'gpu_pod_memory_used_bytes{node="sockets", namespace="n", pod="sockets", gpu="0"}', values: 9x20}
      - {series: 'gpu_device_utilization_ratio{node="sockets", gpu="0"}', values: 0.95x20}
      # It uses its GPU NIC, and also loads and saves.
      - {series: 'gpu_pod_nic_transmit_bytes_total{node="fast", namespace="n", pod="fast", stack="tcpxo", role="primary"}', values: 0+60e9x20}
      - {series: 'gpu_pod_nic_receive_bytes_total{node="fast", namespace="n", pod="fast", stack="tcpxo", role="primary"}', values: 0+60e9x20}
      - {series: 'gpu_pod_nic_transmit_bytes_total{node="fast", namespace="n", pod="fast", stack="tcpxo", role="gpu"}', values: 0+1200e9x20}
      - {series: 'gpu_pod_nic_receive_bytes_total{node="fast", namespace="n", pod="fast", stack="tcpxo", role="gpu"}', values: 0+1200e9x20}
      - {series: 'gpu_pod_memory_used_bytes{node="fast", namespace="n", pod="fast", gpu="0"}', values: 9x20}
      - {series: 'gpu_device_utilization_ratio{node="fast", gpu="0"}', values: 0.95x20}
      # It is alone, and only reads its data.
      - {series: 'gpu_pod_nic_transmit_bytes_total{node="loading", namespace="n", pod="loading", stack="tcpxo", role="primary"}', values: 0+60e6x20}
      - {series: 'gpu_pod_nic_receive_bytes_total{node="loading", namespace="n", pod="loading", stack="tcpxo", role="primary"}', values: 0+120e9x20}
      - {series: 'gpu_pod_nic_transmit_bytes_total{node="loading", namespace="n", pod="loading", stack="tcpxo", role="gpu"}', values: 0+0x20}
      - {series: 'gpu_pod_nic_receive_bytes_total{node="loading", namespace="n", pod="loading", stack="tcpxo", role="gpu"}', values: 0+0x20}
      - {series: 'gpu_pod_memory_used_bytes{node="loading", namespace="n", pod="loading", gpu="0"}', values: 9x20}
      - {series: 'gpu_device_utilization_ratio{node="loading", gpu="0"}', values: 0.95x20}
      # It is alone, and only writes a checkpoint.
      - {series: 'gpu_pod_nic_transmit_bytes_total{node="saving", namespace="n", pod="saving", stack="tcpxo", role="primary"}', values: 0+120e9x20}
      - {series: 'gpu_pod_nic_receive_bytes_total{node="saving", namespace="n", pod="saving", stack="tcpxo", role="primary"}', values: 0+60e6x20}
      - {series: 'gpu_pod_nic_transmit_bytes_total{node="saving", namespace="n", pod="saving", stack="tcpxo", role="gpu"}', values: 0+0x20}
      - {series: 'gpu_pod_nic_receive_bytes_total{node="saving", namespace="n", pod="saving", stack="tcpxo", role="gpu"}', values: 0+0x20}
      - {series: 'gpu_pod_memory_used_bytes{node="saving", namespace="n", pod="saving", gpu="0"}', values: 9x20}
      - {series: 'gpu_device_utilization_ratio{node="saving", gpu="0"}', values: 0.95x20}
      # It moves data while its GPUs rest.
      - {series: 'gpu_pod_nic_transmit_bytes_total{node="copying", namespace="n", pod="copying", stack="tcpxo", role="primary"}', values: 0+120e9x20}
      - {series: 'gpu_pod_nic_receive_bytes_total{node="copying", namespace="n", pod="copying", stack="tcpxo", role="primary"}', values: 0+120e9x20}
      - {series: 'gpu_pod_nic_transmit_bytes_total{node="copying", namespace="n", pod="copying", stack="tcpxo", role="gpu"}', values: 0+0x20}
      - {series: 'gpu_pod_nic_receive_bytes_total{node="copying", namespace="n", pod="copying", stack="tcpxo", role="gpu"}', values: 0+0x20}
      - {series: 'gpu_pod_memory_used_bytes{node="copying", namespace="n", pod="copying", gpu="0"}', values: 9x20}
      - {series: 'gpu_device_utilization_ratio{node="copying", gpu="0"}', values: 0.05x20}
      # Its GPU NICs cannot be read.
      - {series: 'gpu_pod_nic_transmit_bytes_total{node="unknown", namespace="n", pod="unknown", stack="tcpxo", role="primary"}', values: 0+120e9x20}
      - {series: 'gpu_pod_nic_receive_bytes_total{node="unknown", namespace="n", pod="unknown", stack="tcpxo", role="primary"}', values: 0+120e9x20}
      - {series: 'gpu_pod_memory_used_bytes{node="unknown", namespace="n", pod="unknown", gpu="0"}', values: 9x20}
      - {series: 'gpu_device_utilization_ratio{node="unknown", gpu="0"}', values: 0.95x20}
    alert_rule_test:
      - {alertname: GPUDirectBypassed, eval_time: 10m}
      - alertname: GPUDirectBypassed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, node: sockets, namespace: "n", pod: sockets, stack: tcpxo}
            exp_annotations:
              summary: Pod n/sockets is wired for tcpxo, but sends 2GB/s over its primary NIC while its GPU NICs are idle.
              description: NCCL has probably fallen back to plain TCP. With NCCL_DEBUG=INFO, the job's line "Using network" says which it chose.
