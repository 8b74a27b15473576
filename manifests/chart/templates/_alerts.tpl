{{/* One file of rules, for the Prometheus Operator and for Google's managed Prometheus. It takes values, rules, metadata and clusterMetadata. */}}
{{- define "gpudirect.alertRules" -}}
{{- if (.values.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- .metadata | nindent 2 }}
  {{- include "gpudirect.moreLabels" .values.prometheusRule.labels }}
spec:
  {{- .rules | trim | nindent 2 }}
{{- end }}
{{- if (.values.clusterRules).enabled }}
---
apiVersion: monitoring.googleapis.com/v1
kind: ClusterRules
metadata:
  {{- .clusterMetadata | nindent 2 }}
spec:
  {{- .rules | trim | nindent 2 }}
{{- end }}
{{- end }}
