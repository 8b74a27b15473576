{{/* It is empty unless a node component is on. After `helm upgrade --reuse-values`, their values may be missing. */}}
{{- define "gpudirect.node.enabled" -}}
{{- range .Values.nodeComponents }}
{{- if and (kindIs "map" .) (eq (toString .enabled) "true") }}true{{ end }}
{{- end }}
{{- end }}

{{/* An image's repository, under the longest of the table's registryMirrors that matches, as the webhook has it. */}}
{{- define "gpudirect.mirror" -}}
{{- $mirrors := .table.registryMirrors | default dict }}
{{- $best := "" }}
{{- range $from, $_ := $mirrors }}
{{- if and (gt (len $from) (len $best)) (hasPrefix (print $from "/") (print $.image "/")) }}{{ $best = $from }}{{ end }}
{{- end }}
{{- get $mirrors $best }}{{ trimPrefix $best .image }}
{{- end }}

{{/* A DaemonSet, up to the containers and volumes of its pod. It takes root, name, instanceTypes and unlessManaged. */}}
{{- define "gpudirect.node.daemonSet" -}}
{{- $values := .root.Values.nodeComponents }}
{{- $selector := dict "app.kubernetes.io/name" "gpudirect" "app.kubernetes.io/component" .name | toYaml -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: {{ .root.Release.Namespace | quote }}
  name: {{ .name }}
  labels:
    {{- $selector | nindent 4 }}
    {{- include "gpudirect.releaseLabels" .root | nindent 4 }}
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
