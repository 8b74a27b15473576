# All that `gpudirect check`, `explain` and `inject --cluster` read. In the workload's namespace, check must also be
# allowed to create pods and the workload, for its dry runs, and explain to get and list the workload.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpudirect-check
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces, pods, events, resourcequotas, limitranges]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [networking.gke.io, gpudirect.dev, resource.k8s.io, kueue.x-k8s.io, cloud.google.com]
    resources: [networks, gkenetworkparamsets, gpupools, jobwirings, deviceclasses, resourceslices, resourceclaimtemplates,
      resourceclaims, computeclasses, workloads, localqueues, clusterqueues, resourceflavors]
    verbs: [get, list]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, clustertrainingruntimes]
    verbs: [get]
  # Kueue's configuration, for its deviceClassMappings.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [get]
  # The chart's own objects. The ConfigMap holds the machine table.
  - apiGroups: ["", apps, admissionregistration.k8s.io]
    resources: [configmaps, deployments, mutatingwebhookconfigurations, validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [gpudirect]
    verbs: [get]
