{{/* It is empty unless a node component is on. After `helm upgrade --reuse-values`, their values may be missing. */}}
{{- define "gpudirect.node.enabled" -}}
{{- range .Values.nodeComponents }}
{{- if and (kindIs "map" .) (eq (toString .enabled) "true") }}true{{ end }}
{{- end }}
{{- end }}

{{/* The longest of the table's registryMirrors that matches wins, as in the webhook. */}}
{{- define "gpudirect.mirroredRepository" -}}
{{- $mirrors := .table.registryMirrors | default dict }}
{{- $longest := "" }}
{{- range $from, $_ := $mirrors }}
{{- if and (gt (len $from) (len $longest)) (hasPrefix (print $from "/") (print $.image "/")) }}{{ $longest = $from }}{{ end }}
{{- end }}
{{- get $mirrors $longest }}{{ trimPrefix $longest .image }}
{{- end }}

{{/* A DaemonSet, up to the containers and volumes of its pod. It takes root, name, instanceTypes and unlessManaged. */}}
{{- define "gpudirect.node.daemonSet" -}}
{{- $values := .root.Values.nodeComponents }}
{{- $selector := include "gpudirect.componentLabels" .name -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: {{ .root.Release.Namespace | quote }}
  {{- include "gpudirect.nameAndLabels" (list .root .name .name) | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 25%
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      # With no version among them, an upgrade of the chart alone restarts nothing on the nodes.
      labels:
        {{- $selector | nindent 8 }}
    spec:
      # It can then start before the node's pod network does.
      hostNetwork: true
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node.kubernetes.io/instance-type, operator: In, values: {{ toJson .instanceTypes }}}
                  {{- with .unlessManaged }}
                  # GKE itself installs the plugin on those.
                  - {key: cloud.google.com/gke-gpudirect, operator: NotIn, values: [{{ . }}]}
                  {{- end }}
      {{- with $values.nodeSelector }}
      nodeSelector:
        {{- range $key, $value := . }}
        {{ $key }}: {{ $value | quote }}
        {{- end }}
      {{- end }}
      {{- with $values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .root.Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}

{{- define "gpudirect.node.container" -}}
image: {{ . | quote }}
resources:
  requests: {cpu: 10m, memory: 16Mi}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
