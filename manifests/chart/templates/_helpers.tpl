{{/*
Objects are named gpudirect whatever the release is called. A cluster needs one installation, and the
webhook configuration's name decides when it runs.
*/}}

{{- define "gpudirect.componentLabels" -}}
app.kubernetes.io/name: gpudirect
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "gpudirect.releaseLabels" -}}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* It takes a list of the root, the object's name and its component. It ends in the labels, so that a caller can add more. */}}
{{- define "gpudirect.nameAndLabels" -}}
name: {{ index . 1 }}
labels:
  {{- include "gpudirect.componentLabels" (index . 2) | nindent 2 }}
  {{- include "gpudirect.releaseLabels" (index . 0) | nindent 2 }}
{{- end }}

{{- define "gpudirect.selectorLabels" -}}
{{ include "gpudirect.componentLabels" "webhook" }}
{{- end }}

{{- define "gpudirect.clusterMetadata" -}}
{{ include "gpudirect.nameAndLabels" (list . "gpudirect" "webhook") }}
{{- end }}

{{- define "gpudirect.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "gpudirect.clusterMetadata" . }}
{{- end }}

{{/* `gpudirect top` finds the exporters by these. */}}
{{- define "gpudirect.exporter.selectorLabels" -}}
{{ include "gpudirect.componentLabels" "exporter" }}
{{- end }}

{{- define "gpudirect.exporter.clusterMetadata" -}}
{{ include "gpudirect.nameAndLabels" (list . "gpudirect-exporter" "exporter") }}
{{- end }}

{{- define "gpudirect.exporter.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "gpudirect.exporter.clusterMetadata" . }}
{{- end }}

{{- define "gpudirect.moreLabels" -}}
{{- range $key, $value := . }}
    {{ $key }}: {{ $value | quote }}
{{- end }}
{{- end }}

{{/* It takes a list of the root, the kind of role, and the name that the role and the ServiceAccount share. */}}
{{- define "gpudirect.roleRefAndSubject" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ (index . 0).Release.Namespace | quote }}, name: {{ index . 2 }}}
{{- end }}

{{/* The schema takes the text "false" here, which a template would take as true. */}}
{{- define "gpudirect.provisioner.enabled" -}}
{{- if eq (toString .Values.provisioner.enabled) "true" }}true{{ end }}
{{- end }}

{{/* It is empty when the exporter is off. After `helm upgrade --reuse-values`, its defaults may be missing. */}}
{{- define "gpudirect.exporter.enabled" -}}
{{- if (.Values.exporter).enabled }}
{{- if not .Values.exporter.port }}
{{- fail "exporter.port is missing, as it is when --reuse-values keeps an older chart's defaults; upgrade with --reset-then-reuse-values" }}
{{- end -}}
true
{{- end }}
{{- end }}
