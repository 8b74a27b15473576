# All that `gpudirect check` and `gpudirect inject --cluster` read. For its dry runs, check also needs to be
# allowed to create pods, and the workload, in the workload's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpudirect-check
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces, pods, resourcequotas, limitranges]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [networking.gke.io, gpudirect.dev, resource.k8s.io, kueue.x-k8s.io]
    resources: [networks, gkenetworkparamsets, gpupools, jobwirings, deviceclasses, resourceslices, resourceclaimtemplates,
      localqueues, clusterqueues, resourceflavors]
    verbs: [get, list]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, clustertrainingruntimes]
    verbs: [get]
  # The chart's own objects. The ConfigMap holds the machine table.
  - apiGroups: ["", apps, admissionregistration.k8s.io]
    resources: [configmaps, deployments, mutatingwebhookconfigurations, validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [gpudirect]
    verbs: [get]
