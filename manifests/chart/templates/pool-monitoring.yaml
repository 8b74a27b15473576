{{- if and .Values.webhook.enabled .Values.provisioner.enabled }}
{{- $provisioner := .Values.provisioner }}
{{- if ($provisioner.podMonitor).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
  {{- include "gpudirect.moreLabels" $provisioner.podMonitor.labels }}
spec:
  selector:
    matchLabels:
      {{- include "gpudirect.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if ($provisioner.podMonitoring).enabled }}
---
apiVersion: monitoring.googleapis.com/v1
kind: PodMonitoring
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "gpudirect.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: 30s
{{- end }}
{{- if ($provisioner.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
  {{- include "gpudirect.moreLabels" $provisioner.prometheusRule.labels }}
spec:
  {{- .Files.Get "files/pool-alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if ($provisioner.clusterRules).enabled }}
---
apiVersion: monitoring.googleapis.com/v1
kind: ClusterRules
metadata:
  {{- include "gpudirect.clusterMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/pool-alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- end }}
