{{/*
The hook runs after the provisioner is gone, not before. Nothing can then gate another pod, and a hook that
fails cannot keep a webhook in place.

A lookup finds nothing under `helm template`, and these two decide only whether there is a hook. An
installation of the exporter alone gets none, since it may lack the image.
*/}}
{{- $when := (.Values.cleanup).hook | default "auto" }}
{{- $events := list }}
{{- if or (eq $when "always") (and (eq $when "auto") (lookup "v1" "Namespace" "" "kube-system")) }}
{{- if .Values.webhook.enabled }}
{{- $events = append $events "post-delete" }}
{{- if not (include "gpudirect.provisioner.enabled" .) }}
{{- $events = concat $events (list "post-upgrade" "post-rollback") }}
{{- end }}
{{- else if or (eq $when "always") (lookup "apps/v1" "Deployment" .Release.Namespace "gpudirect") }}
{{- $events = list "post-upgrade" "post-rollback" }}
{{- end }}
{{- end }}

{{- define "gpudirect.cleanup.metadata" -}}
name: gpudirect-cleanup
labels:
  {{- include "gpudirect.componentLabels" "cleanup" | nindent 2 }}
annotations:
  helm.sh/hook: {{ join "," .events }}
  helm.sh/hook-weight: {{ quote .weight }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if $events }}
{{- $beforeJob := include "gpudirect.cleanup.metadata" (dict "events" $events "weight" 0) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- $beforeJob | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $beforeJob | nindent 2 }}
rules:
  # To see that no provisioner is left.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [gpudirect]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [gpudirect, gpudirect-teardown]
    verbs: [delete]
  - apiGroups: [gpudirect.dev]
    resources: [gpupools, gpupools/status]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $beforeJob | nindent 2 }}
{{ include "gpudirect.roleRefAndSubject" (list . "ClusterRole" "gpudirect-cleanup") }}
{{- if (.Values.networkPolicy).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- $beforeJob | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gpudirect.componentLabels" "cleanup" | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- include "gpudirect.apiServerEgress" .Values.networkPolicy | nindent 4 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gpudirect.cleanup.metadata" (dict "events" $events "weight" 1) | nindent 2 }}
spec:
  backoffLimit: 3
  # Less than Helm's own five minutes, so that the Job says why it failed.
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels:
        {{- include "gpudirect.componentLabels" "cleanup" | nindent 8 }}
    spec:
      serviceAccountName: gpudirect-cleanup
      restartPolicy: Never
      {{- include "gpudirect.restrictedPod" . | nindent 6 }}
      containers:
        - name: cleanup
          args: [cleanup]
          {{- include "gpudirect.restrictedContainer" . | nindent 10 }}
{{- end }}
