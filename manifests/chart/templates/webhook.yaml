{{- define "gpudirect.webhook" -}}
admissionReviewVersions: [v1]
# The CA is written here in the cluster, by gpudirect or by cert-manager.
clientConfig:
  service:
    namespace: {{ .Release.Namespace | quote }}
    name: gpudirect
    port: {{ .Values.webhook.port }}
    path: {{ if .audit }}/audit{{ else }}/mutate{{ end }}
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    operations: [CREATE]
    scope: Namespaced
{{- if .audit }}
failurePolicy: Ignore
reinvocationPolicy: Never
timeoutSeconds: 1
{{- else }}
failurePolicy: Fail
reinvocationPolicy: IfNeeded
timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
{{- end }}
# A pod can mark a lazy GPUPool as demanded, get a JobWiring, a ResourceClaimTemplate or a ComputeDomain made, or cause an event.
sideEffects: NoneOnDryRun
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" .Release.Namespace) .Values.webhook.excludeNamespaces | uniq | toJson }}
{{- end -}}

{{/* Which pods of a labelled namespace are sent. */}}
{{- define "gpudirect.webhook.namespacePods" -}}
{{- if .Values.webhook.requireLabel -}}
objectSelector:
  matchExpressions: [{key: gpudirect.dev/inject, operator: DoesNotExist}]
matchConditions:
  - name: opts-in-or-says-nothing
    expression: |-
      ({{ include "gpudirect.cel.optsIn" . | indent 6 | trim }}) ||
      ({{ include "gpudirect.cel.requestsGPU" . | indent 6 | trim }} &&
      {{ include "gpudirect.cel.saysNothing" . | indent 6 | trim }})
{{- else -}}
matchConditions:
  - name: requests-gpu
    expression: |-
      {{- include "gpudirect.cel.requestsGPU" . | nindent 6 }}
  - name: says-nothing
    expression: |-
      {{- include "gpudirect.cel.saysNothing" . | nindent 6 }}
{{- end }}
{{- end -}}

{{/* A selector cannot ignore case, so this is "audit" in all of its 32 spellings. */}}
{{- $audit := list "" }}
{{- range $letter := splitList "" "audit" }}
{{- $longer := list }}
{{- range $audit }}
{{- $longer = concat $longer (list (print . $letter) (print . (upper $letter))) }}
{{- end }}
{{- $audit = $longer }}
{{- end }}

{{- if .Values.webhook.enabled }}
# Configurations run in name order. This one must come before Kueue's, and before GKE's warden-, which
# turns the interfaces annotation into resource requests. No pod matches two entries, but for a copy that lacks its label.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "gpudirect.clusterMetadata" . | nindent 2 }}
  {{- if (.Values.certManager).enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/gpudirect
  {{- end }}
webhooks:
  - name: pod.gpudirect.dev
    {{- include "gpudirect.webhook" . | nindent 4 }}
    {{- if .Values.webhook.requireLabel }}
    objectSelector:
      matchExpressions: [{key: gpudirect.dev/inject, operator: Exists}]
    {{- else }}
        - key: gpudirect.dev/inject
          operator: NotIn
          values: {{ toJson $audit }}
    # The admission policy selects by the label wired-for, so a copy of a wired pod that lacks it comes here to get it.
    # An entry of its own would make the API server convert every pod for CEL once more.
    matchConditions:
      - name: opts-in-or-lacks-its-label
        expression: |-
          ({{ include "gpudirect.cel.optsIn" . | indent 10 | trim }}) ||
          ({{ include "gpudirect.cel.recordsStack" . | indent 10 | trim }} &&
          !object.?metadata.?labels[?'gpudirect.dev/wired-for'].hasValue())

  # In an audited namespace, only a pod that opts in itself may depend on the webhook.
  - name: pod-in-audit.gpudirect.dev
    {{- include "gpudirect.webhook" . | nindent 4 }}
        - key: gpudirect.dev/inject
          operator: In
          values: {{ toJson $audit }}
    {{- end }}
    matchConditions:
      - name: opts-in
        expression: |-
          {{- include "gpudirect.cel.optsIn" . | nindent 10 }}

  - name: namespace.gpudirect.dev
    {{- include "gpudirect.webhook" . | nindent 4 }}
        - key: gpudirect.dev/inject
          operator: Exists
        # Any other spelling of off reaches the webhook, which ignores case.
        - key: gpudirect.dev/inject
          operator: NotIn
          values: {{ concat (list "off" "Off" "OFF" "false" "False" "FALSE") $audit | toJson }}
    {{- include "gpudirect.webhook.namespacePods" . | nindent 4 }}

  - name: audit.gpudirect.dev
    {{- include "gpudirect.webhook" (dict "audit" true "Release" .Release "Values" .Values) | nindent 4 }}
        - key: gpudirect.dev/inject
          operator: In
          values: {{ toJson $audit }}
    {{- include "gpudirect.webhook.namespacePods" . | nindent 4 }}
{{- end }}
