{{- if include "gpudirect.node.enabled" . }}
{{- $values := .Values.nodeComponents }}
{{- $components := .Files.Get "files/node/components.yaml" | fromYaml }}
{{- $table := .Values.machineTable | default "" | toString | fromYaml }}
{{- with $table.Error }}
{{- fail (print "the node components take their mirrors from machineTable, which cannot be read; try it with `gpudirect machines --machine-table FILE`: " .) }}
{{- end }}

{{- range $name, $_ := $components.installers }}
{{- $settings := get $values .value | default dict }}
{{- if $settings.enabled }}
{{- $release := $settings.release | default (get ($table.stacks | default dict) .stack | default dict).pinnedRelease | default .release }}
{{- $image := printf "%s:%v" (include "gpudirect.mirroredRepository" (dict "table" $table "image" .image)) $release }}
---
{{ include "gpudirect.node.daemonSet" (dict "root" $ "name" $name "instanceTypes" .instanceTypes "unlessManaged" (ternary .stack "" (eq .stack "rdma"))) }}
      {{- if .prepare }}
      hostPID: true
      {{- end }}
      initContainers:
        {{- with .prepare }}
        - name: prepare-node
          {{- include "gpudirect.node.container" $image | nindent 10 }}
          command:
            - nsenter
            - --target=1
            - --all
            - --
            - sh
            - -c
            - |
              {{- $.Files.Get . | trim | nindent 14 }}
          securityContext: {privileged: true, runAsUser: 0}
        {{- end }}
        # The webhook knows an installer by this name too, which a mirror cannot change.
        - name: nccl-{{ .stack }}-installer
          {{- include "gpudirect.node.container" $image | nindent 10 }}
          command:
            - /bin/sh
            - -c
            - |
              chmod +x /scripts/container_entry.sh && /scripts/container_entry.sh {{ .unpack }} || exit
              {{- $.Files.Get "files/node/publish.sh" | trim | nindent 14 }}
            - install
            - {{ .from }}
            - /home/kubernetes/bin/{{ .to }}
            {{- if .driverOwns }}
            - wait
            {{- end }}
          securityContext: {runAsUser: 0, allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: bin, mountPath: /home/kubernetes/bin}
      containers:
        # It keeps the image on the node, where each pod's gpudirect-wait runs it.
        - name: idle
          {{- include "gpudirect.node.container" $image | nindent 10 }}
          command: [/bin/sh, -c, "trap exit TERM; while :; do sleep 3600 & wait; done"]
          securityContext:
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        # Mounting the driver's own directory would create it, where GKE's installer for Ubuntu must put a link.
        - name: bin
          hostPath: {path: /home/kubernetes/bin, type: Directory}
{{- end }}
{{- end }}

{{- if ($values.deviceInjector).enabled }}
{{- with $components.deviceInjector }}
---
{{ include "gpudirect.node.daemonSet" (dict "root" $ "name" "device-injector" "instanceTypes" .instanceTypes) }}
      containers:
        - name: device-injector
          {{- include "gpudirect.node.container" (print (include "gpudirect.mirroredRepository" (dict "table" $table "image" .image)) "@" .digest) | nindent 10 }}
          securityContext: {privileged: true}
          # Its usual place is under /dev, which here is the node's.
          terminationMessagePath: /termination-log
          volumeMounts:
            - {name: dev, mountPath: /dev}
            - {name: nri, mountPath: /var/run/nri}
      volumes:
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: nri
          hostPath: {path: /var/run/nri, type: DirectoryOrCreate}
{{- end }}
{{- end }}

{{- if hasPrefix "system-" ($values.priorityClassName | default "" | toString) }}
---
# Outside kube-system, GKE admits a pod of a system class only if a quota covers that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: gpudirect-node-components
  labels:
    app.kubernetes.io/name: gpudirect
    {{- include "gpudirect.releaseLabels" . | nindent 4 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ $values.priorityClassName | quote }}]}
{{- end }}
{{- end }}
