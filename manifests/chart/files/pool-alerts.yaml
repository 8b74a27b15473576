groups:
  - name: gpudirect-pools
    interval: 1m
    rules:
      # The reason is dropped, so that a pool that goes from one fault to another, or retries, keeps its time.
      - alert: GPUPoolNotReady
        expr: max by (pool) (gpudirect_pool_condition{condition="Ready",reason!~"WaitingForPods|InUse"}) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: GPUPool {{ $labels.pool }} has not been Ready for 30 minutes. `kubectl get gpupool {{ $labels.pool }} -o wide` gives the cause and the fix.
      - alert: GPUPoolPodsGated
        expr: max by (pool) (gpudirect_gated_pods) > 0
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: Pods have waited 30 minutes behind the gate for GPUPool {{ $labels.pool }}, and {{ $value }} wait now. `gpudirect explain` says why.
      - alert: GPUPoolScaleUpFailing
        expr: max by (pool, reason) (gpudirect_pool_condition{condition="ScaleUpFailed"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: GKE's autoscaler gets no nodes for GPUPool {{ $labels.pool }} ({{ $labels.reason }}).
