# For `promtool test rules`. The Go test puts the chart's rules beside it.
rule_files: [rendered.yaml]
tests:
  - name: an exporter is down under either operator's job name
    interval: 1m
    input_series:
      - {series: 'up{job="gpudirect-system/gpudirect-exporter", instance="a"}', values: 0x20}
      - {series: 'up{job="gpudirect-exporter", instance="b"}', values: 0x20}
      - {series: 'up{job="gpudirect-exporter", instance="healthy"}', values: 1x20}
      - {series: 'up{job="other", instance="c"}', values: 0x20}
    alert_rule_test:
      - {alertname: GPUExporterDown, eval_time: 9m}
      - alertname: GPUExporterDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: gpudirect-system/gpudirect-exporter, instance: a}
            exp_annotations: {summary: The GPU exporter at a cannot be scraped.}
          - exp_labels: {severity: warning, job: gpudirect-exporter, instance: b}
            exp_annotations: {summary: The GPU exporter at b cannot be scraped.}

  - name: a problem lasts, and neither a boot nor an old driver is one
    interval: 1m
    input_series:
      - {series: 'gpu_exporter_problem{node="a", problem="no_host_pid"}', values: 1x20}
      - {series: 'gpu_exporter_problem{node="booting", problem="no_driver"}', values: 1x10 0x10}
      - {series: 'gpu_exporter_problem{node="old", problem="old_driver"}', values: 1x20}
    alert_rule_test:
      - {alertname: GPUExporterProblem, eval_time: 9m}
      - alertname: GPUExporterProblem
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, problem: no_host_pid}
            exp_annotations: {summary: The GPU exporter on a reports no_host_pid. Its log says what to do.}

  - name: a GPU is lost, with or without a pod on it
    interval: 1m
    input_series:
      - {series: 'gpu_device_up{node="a", gpu="0", uuid="GPU-0"}', values: 1x20}
      - {series: 'gpu_device_up{node="a", gpu="1", uuid="GPU-1"}', values: 0x20}
      - {series: 'gpu_device_up{node="b", gpu="1", uuid="GPU-b"}', values: 0x20}
      - {series: 'gpu_pod_device_fault{node="b", gpu="1", uuid="GPU-b", fault="unreadable", namespace="n", pod="p"}', values: 1x20}
    alert_rule_test:
      - alertname: GPUUnreadable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, node: a, gpu: "1", uuid: GPU-1}
            exp_annotations: {summary: "GPU 1 on a is lost, hangs or denies access."}
          - exp_labels: {severity: critical, node: b, gpu: "1", uuid: GPU-b, namespace: "n", pod: p}
            exp_annotations: {summary: "GPU 1 on b is lost, hangs or denies access. It hurts pod n/p."}

  - name: only a GPU that is both shared and full
    interval: 1m
    input_series:
      - {series: 'gpu_device_memory_total_bytes{node="a", gpu="0"}', values: 100x20}
      - {series: 'gpu_device_memory_total_bytes{node="a", gpu="1"}', values: 100x20}
      - {series: 'gpu_device_memory_total_bytes{node="a", gpu="2"}', values: 100x20}
      - {series: 'gpu_device_memory_used_bytes{node="a", gpu="0"}', values: 95x20}
      - {series: 'gpu_device_memory_used_bytes{node="a", gpu="1"}', values: 95x20}
      - {series: 'gpu_device_memory_used_bytes{node="a", gpu="2"}', values: 50x20}
      - {series: 'gpu_pod_memory_used_bytes{node="a", gpu="0", namespace="n", pod="p"}', values: 45x20}
      - {series: 'gpu_pod_memory_used_bytes{node="a", gpu="0", namespace="n", pod="q"}', values: 50x20}
      - {series: 'gpu_pod_memory_used_bytes{node="a", gpu="1", namespace="n", pod="alone", container="c"}', values: 45x20}
      - {series: 'gpu_pod_memory_used_bytes{node="a", gpu="1", namespace="n", pod="alone", container="d"}', values: 50x20}
      - {series: 'gpu_pod_memory_used_bytes{node="a", gpu="2", namespace="n", pod="r"}', values: 25x20}
      - {series: 'gpu_pod_memory_used_bytes{node="a", gpu="2", namespace="n", pod="s"}', values: 25x20}
    alert_rule_test:
      - alertname: SharedGPUMemoryAlmostFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, gpu: "0"}
            exp_annotations: {summary: "GPU 0 on a is shared, and 95% full."}

  - name: a holder is idle only where every process is accounted for
    interval: 1m
    input_series:
      - {series: 'gpu_pod_requested_gpus{node="a", namespace="n", pod="idle"}', values: 2x70}
      - {series: 'gpu_pod_requested_gpus{node="a", namespace="n", pod="busy"}', values: 1x70}
      - {series: 'gpu_pod_memory_used_bytes{node="a", namespace="n", pod="busy", gpu="0"}', values: 9x70}
      - {series: 'gpu_pod_requested_gpus{node="a", namespace="n", pod="tcpx-idle"}', values: 8x70}
      - {series: 'gpu_pod_daemon_info{node="a", namespace="n", pod="tcpx-idle", container="tcpx-daemon"}', values: 1x70}
      - {series: 'gpu_pod_memory_used_bytes{node="a", namespace="n", pod="tcpx-idle", container="tcpx-daemon", gpu="1"}', values: 9x70}
      - {series: 'gpu_pod_requested_gpus{node="a", namespace="n", pod="tcpx-busy"}', values: 8x70}
      - {series: 'gpu_pod_daemon_info{node="a", namespace="n", pod="tcpx-busy", container="tcpx-daemon"}', values: 1x70}
      - {series: 'gpu_pod_memory_used_bytes{node="a", namespace="n", pod="tcpx-busy", container="tcpx-daemon", gpu="2"}', values: 9x70}
      - {series: 'gpu_pod_memory_used_bytes{node="a", namespace="n", pod="tcpx-busy", container="main", gpu="2"}', values: 9x70}
      - {series: 'gpu_exporter_problem{node="a", problem="no_driver"}', values: 0x70}
      - {series: 'gpu_exporter_problem{node="a", problem="old_driver"}', values: 1x70}
      - {series: 'gpu_device_unattributed_processes{node="a", gpu="0"}', values: 0x70}
      - {series: 'gpu_pod_requested_gpus{node="b", namespace="n", pod="unseen"}', values: 1x70}
      - {series: 'gpu_exporter_problem{node="b", problem="no_driver"}', values: 1x70}
      - {series: 'gpu_pod_requested_gpus{node="c", namespace="n", pod="unsure"}', values: 1x70}
      - {series: 'gpu_device_unattributed_processes{node="c", gpu="0"}', values: 1x70}
    alert_rule_test:
      - {alertname: GPUHeldIdle, eval_time: 59m}
      - alertname: GPUHeldIdle
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: info, node: a, namespace: "n", pod: idle}
            exp_annotations: {summary: Pod n/idle has held 2 GPUs for an hour with no process on them.}
          - exp_labels: {severity: info, node: a, namespace: "n", pod: tcpx-idle}
            exp_annotations: {summary: Pod n/tcpx-idle has held 8 GPUs for an hour with no process on them.}

  - name: a fault names each pod that it hurts, or else the GPU alone
    interval: 1m
    input_series:
      - {series: 'gpu_device_fault{node="a", gpu="0", fault="xid"}', values: 1x5}
      - {series: 'gpu_pod_device_fault{node="a", gpu="0", fault="xid", namespace="n", pod="p"}', values: 1x5}
      - {series: 'gpu_device_fault{node="a", gpu="0", fault="uncorrected_ecc"}', values: 0x5}
      - {series: 'gpu_device_fault{node="a", gpu="1", fault="row_remap_failed"}', values: 1x5}
      - {series: 'gpu_device_fault{node="a", gpu="2", fault="row_remap_pending"}', values: 1x5}
      - {series: 'gpu_pod_device_fault{node="a", gpu="2", fault="row_remap_pending", namespace="n", pod="q"}', values: 1x5}
      - {series: 'gpu_device_fault{node="a", gpu="2", fault="nvlink_errors"}', values: 0x5}
    alert_rule_test:
      - alertname: GPUFaulty
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, node: a, gpu: "0", fault: xid, namespace: "n", pod: p}
            exp_annotations:
              summary: GPU 0 on a has the fault xid. It hurts pod n/p.
              description: &drain Drain the node, and reset the GPU or reboot. After row_remap_failed, or if the fault comes back, have the node replaced.
          - exp_labels: {severity: critical, node: a, gpu: "1", fault: row_remap_failed}
            exp_annotations: {summary: GPU 1 on a has the fault row_remap_failed., description: *drain}
      - alertname: GPUDegraded
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, gpu: "2", fault: row_remap_pending, namespace: "n", pod: q}
            exp_annotations:
              summary: GPU 2 on a has the fault row_remap_pending. It hurts pod n/q.
              description: The GPU still works. Reset it or reboot between jobs.

  - name: a slowdown counts if it comes and goes, and not if it comes once
    interval: 1m
    input_series:
      - {series: 'gpu_device_fault{node="a", gpu="0", fault="thermal_slowdown"}', values: 1 0 1 0 1 0 1 0}
      - {series: 'gpu_pod_device_fault{node="a", gpu="0", fault="thermal_slowdown", namespace="n", pod="p"}', values: 1 stale 1 stale 1 stale 1 stale}
      - {series: 'gpu_device_fault{node="a", gpu="1", fault="power_brake"}', values: 1x7}
      - {series: 'gpu_device_fault{node="a", gpu="2", fault="hardware_slowdown"}', values: 1 0x6}
      - {series: 'gpu_pod_device_fault{node="a", gpu="2", fault="hardware_slowdown", namespace="n", pod="q"}', values: 1 stale}
      - {series: 'gpu_device_fault{node="a", gpu="3", fault="xid"}', values: 1x7}
    alert_rule_test:
      - {alertname: GPUSlowedDown, eval_time: 4m}
      - alertname: GPUSlowedDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, gpu: "0", fault: thermal_slowdown, namespace: "n", pod: p}
            exp_annotations:
              summary: GPU 0 on a is slowed by thermal_slowdown. It hurts pod n/p.
              description: &move Every rank of a job waits for the slowest. Move the job, and report the node.
          - exp_labels: {severity: warning, node: a, gpu: "1", fault: power_brake}
            exp_annotations: {summary: GPU 1 on a is slowed by power_brake., description: *move}
