{{/*
Objects are named gpudirect whatever the release is called. A cluster needs one installation, and the
webhook configuration's name decides when it runs.
*/}}

{{- define "gpudirect.selectorLabels" -}}
app.kubernetes.io/name: gpudirect
app.kubernetes.io/component: webhook
{{- end }}

{{- define "gpudirect.labels" -}}
{{ include "gpudirect.selectorLabels" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "gpudirect.clusterMetadata" -}}
name: gpudirect
labels:
  {{- include "gpudirect.labels" . | nindent 2 }}
{{- end }}

{{- define "gpudirect.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "gpudirect.clusterMetadata" . }}
{{- end }}
