rule_files: [rendered.yaml]
evaluation_interval: 1m
tests:
  - name: a pool that fails keeps its time through retries and a change of leader
    interval: 1m
    input_series:
      - {series: 'gpudirect_pool_condition{pod="a",pool="mega",condition="Ready",reason="QuotaExceeded"}', values: 0x19 stale}
      - {series: 'gpudirect_pool_condition{pod="b",pool="mega",condition="Ready",reason="CreatingNodePool"}', values: _x20 0x19 stale}
      - {series: 'gpudirect_pool_condition{pod="b",pool="mega",condition="Ready",reason="Ready"}', values: _x40 1x20}
      - {series: 'gpudirect_pool_condition{pod="a",pool="lazy",condition="Ready",reason="WaitingForPods"}', values: 0x60}
      - {series: 'gpudirect_pool_condition{pod="a",pool="draining",condition="Ready",reason="InUse"}', values: 0x60}
      - {series: 'gpudirect_pool_condition{pod="a",pool="lazy",condition="InstallersHealthy",reason="Missing"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 29m, alertname: GPUPoolNotReady}
      - eval_time: 31m
        alertname: GPUPoolNotReady
        exp_alerts:
          - exp_labels: {pool: mega, severity: warning}
            exp_annotations:
              summary: GPUPool mega has not been Ready for 30 minutes. `kubectl get gpupool mega -o wide` gives the cause and the fix.
      - {eval_time: 41m, alertname: GPUPoolNotReady}
  - name: pods that wait for longer than a build takes
    interval: 1m
    input_series:
      - {series: 'gpudirect_gated_pods{pool="stuck"}', values: 16x60}
      - {series: 'gpudirect_gated_pods{pool="built"}', values: 16x20 0x40}
    alert_rule_test:
      - {eval_time: 29m, alertname: GPUPoolPodsGated}
      - eval_time: 31m
        alertname: GPUPoolPodsGated
        exp_alerts:
          - exp_labels: {pool: stuck, severity: critical}
            exp_annotations:
              summary: Pods have waited 30 minutes behind the gate for GPUPool stuck, and 16 wait now. `gpudirect explain` says why.
  - name: a stockout, until a node joins
    interval: 1m
    input_series:
      - {series: 'gpudirect_pool_condition{pool="mega",condition="ScaleUpFailed",reason="Stockout"}', values: 1x19 stale}
      - {series: 'gpudirect_pool_condition{pool="mega",condition="Ready",reason="Stockout"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 14m, alertname: GPUPoolScaleUpFailing}
      - eval_time: 16m
        alertname: GPUPoolScaleUpFailing
        exp_alerts:
          - exp_labels: {pool: mega, reason: Stockout, severity: warning}
            exp_annotations:
              summary: GKE's autoscaler gets no nodes for GPUPool mega (Stockout).
      - {eval_time: 21m, alertname: GPUPoolScaleUpFailing}
      - {eval_time: 59m, alertname: GPUPoolNotReady}
