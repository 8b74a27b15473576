{{- if and .Values.webhook.enabled (include "gpudirect.provisioner.enabled" .) }}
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
{{- include "gpudirect.alertRules" (dict "values" $provisioner "rules" (.Files.Get "files/pool-alerts.yaml")
  "metadata" (include "gpudirect.metadata" .) "clusterMetadata" (include "gpudirect.clusterMetadata" .)) }}
{{- end }}
