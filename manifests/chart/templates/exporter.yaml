{{- if include "gpudirect.exporter.enabled" . }}
{{- $exporter := .Values.exporter }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "gpudirect.exporter.metadata" . | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 25%
  selector:
    matchLabels:
      {{- include "gpudirect.exporter.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gpudirect.exporter.selectorLabels" . | nindent 8 }}
        {{- include "gpudirect.releaseLabels" . | nindent 8 }}
      {{- with $exporter.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: gpudirect-exporter
      # NVML names processes by the node's PIDs.
      hostPID: true
      containers:
        - name: exporter
          {{- include "gpudirect.image" (list . $exporter.image) | nindent 10 }}
          args:
            - --listen=:{{ $exporter.port }}
            - --node-name=$(NODE_NAME)
            - --host-root=/host
            - --nvml-timeout={{ $exporter.nvmlTimeout }}
            {{- with $exporter.nvmlLibrary }}
            - {{ printf "--nvml-library=/host/%s" . | clean | quote }}
            {{- end }}
            - --process-labels={{ $exporter.processLabels }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # With no CPU limit, Go would size itself for a GPU node's 200 cores.
            - {name: GOMAXPROCS, value: "2"}
            # The heap is so small that the collector would otherwise run every few scrapes.
            - {name: GOGC, value: "200"}
          ports:
            - name: metrics
              containerPort: {{ $exporter.port }}
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml $exporter.resources | nindent 12 }}
          securityContext:
            # The device cgroup lets no other container open a GPU that it has not requested, and no capability lifts that.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          # Its usual place is under /dev, which here is the node's.
          terminationMessagePath: /termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # A container's own /dev would lack the devices of a driver that comes later.
            - name: dev
              mountPath: /dev
            - name: root
              mountPath: /host
              readOnly: true
              # The GPU Operator mounts its driver, perhaps after we start.
              mountPropagation: HostToContainer
      volumes:
        - name: dev
          hostPath: {path: /dev, type: Directory}
        # Mounting the driver's own directory would create it, where GKE's installer for Ubuntu must put a link.
        - name: root
          hostPath: {path: /, type: Directory}
      affinity:
        {{- include "gpudirect.exporter.affinity" . | nindent 8 }}
      {{- $fields := merge (pick .Values "imagePullSecrets") (pick $exporter "nodeSelector" "tolerations" "priorityClassName") }}
      {{- with include "gpudirect.nonEmpty" $fields | trim }}{{ nindent 6 . }}{{ end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gpudirect.exporter.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "gpudirect.exporter.clusterMetadata" . | nindent 2 }}
rules:
  # It asks for its own node's pods only, but RBAC cannot say so.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # It reads the claims of those pods, to count the GPUs in them.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "gpudirect.exporter.clusterMetadata" . | nindent 2 }}
{{ include "gpudirect.roleRefAndSubject" (list . "ClusterRole" "gpudirect-exporter") }}
{{- end }}
