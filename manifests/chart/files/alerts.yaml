groups:
  - name: gpudirect-exporter
    interval: 1m
    rules:
      - alert: GPUExporterDown
        expr: up{job=~"(.*/)?gpudirect-exporter"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The GPU exporter at {{ $labels.instance }} cannot be scraped.
      # A new node is without its driver for some minutes. The next rule covers single GPUs.
      - alert: GPUExporterProblem
        expr: max by (node, problem) (gpu_exporter_problem{problem!~"old_driver|gpu_lost|gpu_unreadable"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The GPU exporter on {{ $labels.node }} reports {{ $labels.problem }}. Its log says what to do.
      - alert: GPUUnreadable
        expr: |
          group by (node, gpu, uuid, namespace, pod) (gpu_pod_device_fault{fault="unreadable"})
          or on (node, gpu) min by (node, gpu, uuid) (gpu_device_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.node }} is lost, hangs or denies access.{{ if $labels.pod }} It hurts pod {{ $labels.namespace }}/{{ $labels.pod }}.{{ end }}
      # Like the rule before, each of the next three gives an alert for every pod that is hurt, or else one for the GPU.
      - alert: GPUFaulty
        expr: |
          group by (node, gpu, uuid, fault, namespace, pod) (gpu_pod_device_fault{fault=~"xid|uncorrected_ecc|row_remap_failed|needs_recovery|nvlink_down"})
          or on (node, gpu, fault)
          group by (node, gpu, uuid, fault) (gpu_device_fault{fault=~"xid|uncorrected_ecc|row_remap_failed|needs_recovery|nvlink_down"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.node }} has the fault {{ $labels.fault }}.{{ if $labels.pod }} It hurts pod {{ $labels.namespace }}/{{ $labels.pod }}.{{ end }}
          description: Drain the node, and reset the GPU or reboot. After row_remap_failed, or if the fault comes back, have the node replaced.
      - alert: GPUDegraded
        expr: |
          group by (node, gpu, uuid, fault, namespace, pod) (gpu_pod_device_fault{fault=~"row_remap_pending|nvlink_errors"})
          or on (node, gpu, fault)
          group by (node, gpu, uuid, fault) (gpu_device_fault{fault=~"row_remap_pending|nvlink_errors"} == 1)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.node }} has the fault {{ $labels.fault }}.{{ if $labels.pod }} It hurts pod {{ $labels.namespace }}/{{ $labels.pod }}.{{ end }}
          description: The GPU still works. Reset it or reboot between jobs.
      # A hot GPU slows down and recovers by turns, so this goes by the share of the time.
      - alert: GPUSlowedDown
        expr: |
          (
            group by (node, gpu, uuid, fault, namespace, pod) (max_over_time(gpu_pod_device_fault[10m]))
            or on (node, gpu, fault) group by (node, gpu, uuid, fault) (gpu_device_fault)
          )
          and on (node, gpu, fault) avg_over_time(gpu_device_fault{fault=~"thermal_slowdown|power_brake|hardware_slowdown"}[10m]) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.node }} is slowed by {{ $labels.fault }}.{{ if $labels.pod }} It hurts pod {{ $labels.namespace }}/{{ $labels.pod }}.{{ end }}
          description: Every rank of a job waits for the slowest. Move the job, and report the node.
      # Collectives send and receive alike, which tells them from loading data or saving a checkpoint. A pod whose
      # GPU NICs cannot be read has no such series, and is not judged.
      - alert: GPUDirectBypassed
        expr: |
          sum by (node, namespace, pod, stack) (rate(gpu_pod_nic_transmit_bytes_total{role="primary"}[5m])) > 50e6
          > 100 * sum by (node, namespace, pod, stack) (rate(gpu_pod_nic_transmit_bytes_total{role="gpu"}[5m]))
          and
          sum by (node, namespace, pod, stack) (rate(gpu_pod_nic_receive_bytes_total{role="primary"}[5m])) > 50e6
          > 100 * sum by (node, namespace, pod, stack) (rate(gpu_pod_nic_receive_bytes_total{role="gpu"}[5m]))
          and on (node, namespace, pod)
          (gpu_pod_memory_used_bytes and on (node, gpu) avg_over_time(gpu_device_utilization_ratio[5m]) > 0.3)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} is wired for {{ $labels.stack }}, but sends {{ $value | humanize }}B/s over its primary NIC while its GPU NICs are idle.
          description: NCCL has probably fallen back to plain TCP. With NCCL_DEBUG=INFO, the job's line "Using network" says which it chose.
      # A pod alone on a GPU may fill it on purpose. On a shared one, that starves the others.
      - alert: SharedGPUMemoryAlmostFull
        expr: |
          max by (node, gpu, mig_instance) (gpu_device_memory_used_bytes / gpu_device_memory_total_bytes) > 0.9
          and
          count by (node, gpu, mig_instance) (group by (node, gpu, mig_instance, namespace, pod) (gpu_pod_memory_used_bytes)) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.node }} is shared, and {{ $value | humanizePercentage }} full.
      # The TCPX daemon holds memory whether or not its pod works. Memory that cannot be attributed may be the pod's,
      # so such a node says nothing of who is idle.
      - alert: GPUHeldIdle
        expr: |
          sum by (node, namespace, pod) (gpu_pod_requested_gpus)
          unless on (node, namespace, pod) (gpu_pod_memory_used_bytes unless on (node, namespace, pod, container) gpu_pod_daemon_info)
          unless on (node) (gpu_exporter_problem{problem!="old_driver"} == 1 or gpu_device_unattributed_processes > 0)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} has held {{ $value }} GPUs for an hour with no process on them.
