apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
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
    resources: [networks]
    verbs: [list, watch]
  # To publish the CA.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [gpudirect]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "gpudirect.clusterMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpudirect
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace | quote }}
    name: gpudirect
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [gpudirect-tls]
    verbs: [get, list, watch, update]
  # RBAC cannot limit create to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "gpudirect.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpudirect
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace | quote }}
    name: gpudirect
