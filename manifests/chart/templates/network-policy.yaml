{{- define "gpudirect.apiServerEgress" -}}
- to: {{ .apiServerTo | default list | toJson }}
  ports:
    {{- range .apiServerPorts | default (list 443 6443) }}
    - port: {{ . }}
    {{- end }}
{{- end }}

{{- if (.Values.networkPolicy).enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $controlPlane := $policy.controlPlaneFrom | default list | toJson }}
{{- $scrapers := $policy.metricsFrom | default list | toJson }}
{{- if .Values.webhook.enabled }}
---
# An empty list of peers allows any. Probes need no rule, since a node can always reach its own pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gpudirect.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{ $controlPlane }}
      ports: [{port: {{ .Values.webhook.port }}}]
    - from: {{ $scrapers }}
      ports: [{port: {{ .Values.metrics.port }}}]
  egress:
    {{- include "gpudirect.apiServerEgress" $policy | nindent 4 }}
    {{- if include "gpudirect.provisioner.enabled" . }}
    - to: {{ $policy.googleTo | default list | toJson }}
      ports: [{port: 443}]
    # The resolver is a pod, a cache on the node or the metadata server, by the cluster's settings.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # GKE's metadata server, with Dataplane V2 and without.
    - to: [{ipBlock: {cidr: 169.254.169.254/32}}]
      ports: [{port: 80}, {port: 8080}]
    - to: [{ipBlock: {cidr: 169.254.169.252/32}}]
      ports: [{port: 987}, {port: 988}]
    {{- end }}
    {{- with $policy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- if include "gpudirect.exporter.enabled" . }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gpudirect.exporter.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gpudirect.exporter.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{ $scrapers }}
      ports: [{port: {{ .Values.exporter.port }}}]
    {{- if $policy.controlPlaneFrom }}
    # `gpudirect top` reads through the API server.
    - from: {{ $controlPlane }}
      ports: [{port: {{ .Values.exporter.port }}}]
    {{- end }}
  egress:
    {{- include "gpudirect.apiServerEgress" $policy | nindent 4 }}
{{- end }}
{{- end }}
