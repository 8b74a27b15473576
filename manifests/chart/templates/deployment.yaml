{{- if .Values.webhook.enabled }}
{{- $certManager := (.Values.certManager).enabled }}
{{- $annotations := .Values.podAnnotations | default dict | deepCopy }}
{{- /* The client CA is read only at the start, so a new one must restart the pods. */}}
{{- with .Values.webhook.clientCA }}
{{- $_ := set $annotations "checksum/client-ca" (sha256sum .) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "gpudirect.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gpudirect.selectorLabels" . | nindent 8 }}
        {{- include "gpudirect.releaseLabels" . | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: gpudirect
      {{- include "gpudirect.restrictedPod" . | nindent 6 }}
      containers:
        - name: gpudirect
          {{- include "gpudirect.restrictedContainer" . | nindent 10 }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --webhook-address=:{{ .Values.webhook.port }}
            - --metrics-address=:{{ .Values.metrics.port }}
            - --health-address=:8081
            - --log-level={{ .Values.logLevel }}
            - --machine-table=/etc/gpudirect/machines.yaml
            {{- if $certManager }}
            - --cert-dir=/var/run/gpudirect/tls
            {{- else }}
            {{- with (.Values.certificate).lifetime }}
            - --certificate-lifetime={{ . }}
            {{- end }}
            {{- with (.Values.certificate).caLifetime }}
            - --ca-lifetime={{ . }}
            {{- end }}
            {{- end }}
            {{- if .Values.webhook.clientCA }}
            - --client-ca-file=/etc/gpudirect/client-ca.crt
            {{- range .Values.webhook.clientNames }}
            - {{ printf "--client-names=%v" . | quote }}
            {{- end }}
            {{- else if .Values.webhook.clientNames }}
            {{- fail "webhook.clientNames has no effect without webhook.clientCA; pass --set-file webhook.clientCA=FILE" }}
            {{- end }}
            {{- with .Values.provisioner }}
            - --provision={{ .enabled }}
            - --resync-interval={{ .resyncInterval }}
            {{- range $flag, $value := dict "project-id" .projectId "cluster-location" .clusterLocation "cluster-name" .clusterName "compute-endpoint" .computeEndpoint "container-endpoint" .containerEndpoint }}
            {{- if $value }}
            - {{ printf "--%s=%v" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- with .Values.legacy }}
            {{- if or .createNetworks .createNodePool }}
            - --machine-type={{ .machineType }}
            - --create-networks={{ .createNetworks }}
            - --create-node-pool={{ .createNodePool }}
            - --zone={{ .zone }}
            {{- end }}
            {{- end }}
          {{- with include "gpudirect.env" . }}
          env:
            {{- . | nindent 12 }}
          {{- end }}
          ports:
            - name: webhook
              containerPort: {{ .Values.webhook.port }}
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
            - name: health
              containerPort: 8081
          livenessProbe:
            httpGet: {path: /healthz, port: health}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
          volumeMounts:
            - name: config
              mountPath: /etc/gpudirect
              readOnly: true
            {{- if $certManager }}
            - name: tls
              mountPath: /var/run/gpudirect/tls
              readOnly: true
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: gpudirect
        {{- if $certManager }}
        - name: tls
          secret:
            secretName: gpudirect-serving
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "gpudirect.selectorLabels" . | nindent 14 }}
          # Without this, the pods that a rollout is about to remove would count.
          matchLabelKeys: [pod-template-hash]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # Replicas that cannot start must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "gpudirect.selectorLabels" . | nindent 6 }}
{{- end }}
