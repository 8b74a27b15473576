{{/*
CEL for the webhook's matchConditions. They run on every pod in the cluster, and an error in one refuses
the pod, so every lookup is optional (.? and [?]).
*/}}

{{/* The values that the pod gives for its mode, as a list of none to three. */}}
{{- define "gpudirect.cel.modes" -}}
[?object.?metadata.?annotations[?'gpudirect.dev/inject'],
 ?object.?metadata.?labels[?'gpudirect.dev/inject'],
 ?object.?metadata.?labels[?'gpudirect']]
{{- end }}

{{/* A misspelt key must reach us, or the pod would run unwired with no warning. */}}
{{- define "gpudirect.cel.hasMachinePoolOrUnknownKey" -}}
(object.?metadata.?annotations.orValue({}).exists(key, key.startsWith('gpudirect.dev/') && !(key in [
  'gpudirect.dev/networks', 'gpudirect.dev/skip-env', 'gpudirect.dev/extra-library-path',
  'gpudirect.dev/allow-env-mismatch', 'gpudirect.dev/privileged', 'gpudirect.dev/sidecar-requests',
  'gpudirect.dev/sidecar-limits', 'gpudirect.dev/injected', 'gpudirect.dev/needs', 'gpudirect.dev/dranet',
  'gpudirect.dev/compute-domain-channel', 'gpudirect.dev/release', 'gpudirect.dev/pin-transport',
  'gpudirect.dev/plugin', 'gpudirect.dev/wait-for-plugin', 'gpudirect.dev/compute-domain'])) ||
 object.?metadata.?labels.orValue({}).exists(key, key.startsWith('gpudirect.dev/') &&
  !(key in ['gpudirect.dev/waiting-for', 'gpudirect.dev/wired-for'])))
{{- end }}

{{- define "gpudirect.cel.optsIn" -}}
size({{ include "gpudirect.cel.modes" . }}) > 0
? {{ include "gpudirect.cel.modes" . }}.exists(mode, !(mode.trim().lowerAscii() in ['off', 'false']))
: {{ include "gpudirect.cel.hasMachinePoolOrUnknownKey" . }}
{{- end }}

{{- define "gpudirect.cel.saysNothing" -}}
size({{ include "gpudirect.cel.modes" . }}) == 0 &&
!{{ include "gpudirect.cel.hasMachinePoolOrUnknownKey" . }}
{{- end }}

{{/* Only the webhook can tell whether a resource claim is for GPUs. */}}
{{- define "gpudirect.cel.requestsGPU" -}}
(object.?spec.?resourceClaims[?0].hasValue() ||
 (object.?spec.?containers.orValue([]) + object.?spec.?initContainers.orValue([])).exists(c,
  c.?resources.?limits[?'nvidia.com/gpu'].orValue('0') != '0' ||
  c.?resources.?requests[?'nvidia.com/gpu'].orValue('0') != '0'))
{{- end }}

{{/* The pod is one that the admission policy judges. */}}
{{- define "gpudirect.cel.recordsStack" -}}
object.?metadata.?annotations[?'gpudirect.dev/injected'].orValue('').matches('(^|,)stack=(tcpx|tcpxo|rdma|nics)(,|$)') &&
{{ include "gpudirect.cel.requestsGPU" . }}
{{- end }}
