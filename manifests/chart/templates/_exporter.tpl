{{/*
exporter.affinity, and in each of its terms, that the GPU Operator is not asking the GPUs' clients to leave: it cannot
unload a driver that the exporter has open. From 26.7 it says so by gpu.deploy.client, which must be true or absent.
An older one has only the labels of its own clients, of which we follow dcgm-exporter's.
*/}}
{{- define "gpudirect.exporter.affinity" -}}
{{- $affinity := deepCopy (.Values.exporter.affinity | default dict) }}
{{- $nodeAffinity := $affinity.nodeAffinity | default dict }}
{{- $client := "nvidia.com/gpu.deploy.client" }}
{{- $paused := list "paused-for-driver-upgrade" "paused-for-mig-change" }}
{{- $allowed := list
  (list (dict "key" $client "operator" "In" "values" (list "true")))
  (list (dict "key" $client "operator" "DoesNotExist") (dict "key" "nvidia.com/gpu.deploy.dcgm-exporter" "operator" "NotIn" "values" $paused))
}}
{{- $terms := list }}
{{- range $term := ($nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution).nodeSelectorTerms | default (list dict) }}
{{- range $allowed }}
{{- $terms = append $terms (set (deepCopy $term) "matchExpressions" (concat ($term.matchExpressions | default list) .)) }}
{{- end }}
{{- end }}
{{- $_ := set $nodeAffinity "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) }}
{{- set $affinity "nodeAffinity" $nodeAffinity | toYaml }}
{{- end }}
