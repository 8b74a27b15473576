{{/* The entries of a mapping that have a value, each on a new line. */}}
{{- define "gpudirect.nonEmpty" -}}
{{- range $key, $value := . }}
{{- with $value }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* It takes a list of the root and an image's values. */}}
{{- define "gpudirect.image" -}}
{{- $image := index . 1 -}}
image: "{{ $image.repository }}:{{ $image.tag | default (index . 0).Chart.AppVersion }}"
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* What the webhook's pods and the cleanup hook's have in common. Both pass the restricted Pod Security level. */}}

{{- define "gpudirect.restrictedPod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- include "gpudirect.nonEmpty" (pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName") }}
{{- end }}

{{- define "gpudirect.restrictedContainer" -}}
{{ include "gpudirect.image" (list . .Values.image) }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* A GOMEMLIMIT in the values wins. Server-side apply refuses a name that is there twice. */}}
{{- define "gpudirect.env" -}}
{{- $env := .Values.env | default list }}
{{- $limit := include "gpudirect.goMemoryLimit" . }}
{{- range $env }}
{{- if eq .name "GOMEMLIMIT" }}{{ $limit = "" }}{{ end }}
{{- end }}
{{- if $limit }}
{{- $env = append $env (dict "name" "GOMEMLIMIT" "value" $limit) }}
{{- end }}
{{- with $env }}{{ toYaml . }}{{ end }}
{{- end }}

{{/*
Nine tenths of the memory limit in bytes, or nothing if there is none. The downward API could give only
the whole limit, and the collector would then start to hurry just as the kernel kills the process.
*/}}
{{- define "gpudirect.goMemoryLimit" -}}
{{- $limit := ((.Values.resources).limits).memory | toString }}
{{- $unit := regexFind "[kKMGT]i?$" $limit }}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- with mulf (trimSuffix $unit $limit) (get $units $unit) 0.9 | int64 }}{{ . }}{{ end }}
{{- end }}
