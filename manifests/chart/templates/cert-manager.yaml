{{- if and .Values.webhook.enabled (.Values.certManager).enabled }}
{{- $issuer := .Values.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
spec:
  # Not gpudirect-tls, which a replica of the release before may still be writing.
  secretName: gpudirect-serving
  dnsNames: [gpudirect.{{ .Release.Namespace }}.svc]
  duration: {{ (.Values.certificate).lifetime | default "8760h" }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ $issuer | default (dict "kind" "Issuer" "name" "gpudirect") | toJson }}
{{- if not $issuer }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
spec:
  ca: {secretName: gpudirect-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gpudirect.nameAndLabels" (list . "gpudirect-ca" "webhook") | nindent 2 }}
spec:
  isCA: true
  commonName: gpudirect-ca
  secretName: gpudirect-ca
  duration: {{ (.Values.certificate).caLifetime | default "87600h" }}
  # With the same key, a renewed CA still vouches for the certificate that the replicas serve.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: gpudirect-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gpudirect.nameAndLabels" (list . "gpudirect-self-signed" "webhook") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
