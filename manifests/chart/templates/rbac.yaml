{{- if .Values.webhook.enabled }}
{{- $ownCertificate := not (.Values.certManager).enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "gpudirect.clusterMetadata" . | nindent 2 }}
rules:
  # Which machines the cluster has, and which namespaces opt in.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [networking.gke.io]
    resources: [networks, gkenetworkparamsets]
    verbs: [list, watch]
  # Which plugin the nodes have, and which one the other pods of a job were wired for.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # What would size the sidecar.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  # So that a job's pods are wired alike.
  - apiGroups: [gpudirect.dev]
    resources: [jobwirings]
    verbs: [get, list, watch, create, update, delete]
  # What a pod's claims ask for, and the template from which it claims RDMA NICs.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get, list, watch, create]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  # Which machines a pod's class gives.
  - apiGroups: [cloud.google.com]
    resources: [computeclasses]
    verbs: [get, list, watch]
  # A job's NVLink between nodes. The patch adds an owner, for which an API server may also ask the right to delete.
  - apiGroups: [resource.nvidia.com]
    resources: [computedomains]
    verbs: [get, create, patch, delete]
  # A pending Workload is demand for a GPUPool.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list, watch]
  # A queue's flavors tell which nodes its pods get.
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, resourceflavors]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # To put an event on what made a pod's controller, such as a Deployment.
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [get]
  # A pod that a quota will refuse is no demand.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  # To wire pods to a pool, and to mark it as demanded.
  - apiGroups: [gpudirect.dev]
    resources: [gpupools]
    verbs: [list, watch, patch]
  {{- if $ownCertificate }}
  # To publish the CA.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [gpudirect]
    verbs: [get, list, watch, patch]
  {{- end }}
  {{- if include "gpudirect.provisioner.enabled" . }}
  - apiGroups: [gpudirect.dev]
    resources: [gpupools]
    verbs: [get{{ if or .Values.legacy.createNetworks .Values.legacy.createNodePool }}, create{{ end }}]
  - apiGroups: [gpudirect.dev]
    resources: [gpupools/status]
    verbs: [patch]
  - apiGroups: [networking.gke.io]
    resources: [networks, gkenetworkparamsets]
    verbs: [get, list, watch, create, delete]
  # To lift our gate.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  # To learn that the autoscaler gets no nodes.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "gpudirect.clusterMetadata" . | nindent 2 }}
{{ include "gpudirect.roleRefAndSubject" (list . "ClusterRole" "gpudirect") }}
{{- if or $ownCertificate (include "gpudirect.provisioner.enabled" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
rules:
  {{- if $ownCertificate }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [gpudirect-tls]
    verbs: [get, list, watch, update]
  # RBAC cannot limit create to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
  {{- if include "gpudirect.provisioner.enabled" . }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpudirect-provisioner]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
{{ include "gpudirect.roleRefAndSubject" (list . "Role" "gpudirect") }}
{{- end }}
{{- end }}
