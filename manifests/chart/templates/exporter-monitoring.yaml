{{- if include "gpudirect.exporter.enabled" . }}
{{- $exporter := .Values.exporter }}
{{- if $exporter.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "gpudirect.exporter.metadata" . | nindent 2 }}
  {{- include "gpudirect.moreLabels" $exporter.podMonitor.labels }}
spec:
  selector:
    matchLabels:
      {{- include "gpudirect.exporter.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $exporter.scrapeInterval }}
      honorLabels: true
      # These would name the exporter on every series that has none of its own, such as a device's. Without
      # them, the workload's also survive a Prometheus that overrides honorLabels.
      relabelings:
        - action: labeldrop
          regex: namespace|pod|container
{{- end }}
{{- if $exporter.podMonitoring.enabled }}
---
# A PodMonitoring always sets namespace to its own, and forbids relabelling it. Only this kind can leave it alone.
apiVersion: monitoring.googleapis.com/v1
kind: ClusterPodMonitoring
metadata:
  {{- include "gpudirect.exporter.clusterMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "gpudirect.exporter.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $exporter.scrapeInterval }}
  targetLabels:
    metadata: []
{{- end }}
{{- include "gpudirect.alertRules" (dict "values" $exporter "rules" (.Files.Get "files/alerts.yaml")
  "metadata" (include "gpudirect.exporter.metadata" .) "clusterMetadata" (include "gpudirect.exporter.clusterMetadata" .)) }}
{{- if $exporter.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gpudirect.exporter.metadata" . | nindent 2 }}
  {{- include "gpudirect.moreLabels" $exporter.dashboard.labels }}
data:
  gpudirect-gpu-memory.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
