# `make generate` turns this file into values.schema.json and docs/reference/values.md, so every value needs a comment.

image:
  # No image is published. `make images` builds one: see docs/install.md.
  repository: gpudirect
  # The default is the chart's appVersion. To pin a digest, write TAG@sha256:DIGEST.
  tag: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# For both images, as a list of {name: SECRET}.
imagePullSecrets: []

# The text of a machine table to lay over the built-in one: see docs/machine-table.md.
# Pass it with --set-file machineTable=FILE. Running pods take up a change in a minute or two, and
# keep the old table if the new one is bad.
machineTable: ""

webhook:
  # Off leaves out the webhook and the provisioner, which runs in its pods.
  enabled: true
  # The port of both the container and the Service. A private GKE control plane reaches only 443 and 10250.
  port: 10250
  # How long the API server waits for an answer, from 1 to 30.
  timeoutSeconds: 10
  # Pods in these namespaces are never wired. kube-system and the release's own are always left out.
  excludeNamespaces: []
  # Outside the namespaces that opt in, sees only pods that have gpudirect.dev/inject as a label. Other pods then
  # cost the API server nothing, but an annotation alone is silently ignored, and so is a copy of a wired pod that
  # has lost the label gpudirect.dev/wired-for.
  requireLabel: false
  # PEM certificates of CAs. If it is set, callers must show a certificate that one of them signed, so
  # the API server must have been given one. Pass it with --set-file webhook.clientCA=FILE.
  clientCA: ""
  # The common names that such a certificate may have. Empty allows any.
  clientNames: []

certificate:
  # How long a serving certificate is valid, such as 720h. The default is a year.
  lifetime: ""
  # The same for the CA. The default is ten years.
  caLifetime: ""

certManager:
  # Has cert-manager issue the certificate and publish its CA. gpudirect then needs no access to Secrets
  # or to its webhook configuration.
  enabled: false
  # Your own issuer, such as {kind: ClusterIssuer, name: internal}. It must fill in ca.crt. Empty makes a
  # self-signed CA.
  issuerRef: {}

provisioner:
  # It does nothing until there is a GPUPool. Turning it off also drops its permissions.
  enabled: true
  # The cluster's project. On GKE the metadata server gives it.
  projectId: ""
  # The cluster's region, or its zone if it is zonal. On GKE the metadata server gives it.
  clusterLocation: ""
  # The cluster's name. On GKE the metadata server gives it.
  clusterName: ""
  # How often a ready pool is checked. Retry times scale with it.
  resyncInterval: 5m
  # An origin to use in place of Compute Engine's public one, such as Private Service Connect's.
  computeEndpoint: ""
  # The same for the GKE API.
  containerEndpoint: ""
  # A PodMonitor of the webhook's pods, for the Prometheus Operator. The labels are those that your Prometheus selects by.
  podMonitor: {enabled: false, labels: {}}
  # The alerts for GPUPools, for the Prometheus Operator.
  prometheusRule: {enabled: false, labels: {}}
  # A PodMonitoring of the webhook's pods, for Google's Managed Service for Prometheus.
  podMonitoring: {enabled: false}
  # The alerts for GPUPools, for Google's Managed Service for Prometheus.
  clusterRules: {enabled: false}

cleanup:
  # When to add the hook that runs `gpudirect cleanup` once the provisioner is gone. `auto` leaves it out
  # of `helm template`, whose output would run it at once. `always` is for Argo CD, which knows Helm's
  # hooks. With `never`, run the command yourself.
  hook: auto

networkPolicy:
  # Limits the pods to the ports that they need. The lists below narrow the peers too.
  enabled: false
  # NetworkPolicy peers that the API server's calls come from. Empty allows any.
  controlPlaneFrom: []
  # The peers that may scrape metrics. Empty allows any.
  metricsFrom: []
  # The API server's addresses, as peers. Empty allows any.
  apiServerTo: []
  # Its ports: those of the endpoints of the Service `kubernetes`.
  apiServerPorts: [443, 6443]
  # Where Google's APIs are, as peers. Empty allows any address, on port 443.
  googleTo: []
  # Further egress rules for the webhook's pods.
  extraEgress: []

# What GPUDirect needs on each node, in place of Google's manifests: see docs/install.md. Each is off unless asked for,
# because it changes the nodes. Images come through the registryMirrors of machineTable.
nodeComponents:
  tcpxInstaller:
    # Installs the TCPX plugin on A3 High and A3 Edge nodes.
    enabled: false
    # The plugin's tag. The default is the stack's pinnedRelease in machineTable, or else the built-in default.
    release: ""
  tcpxoInstaller:
    # Prepares A3 Mega nodes for TCPXO, and installs its plugin.
    enabled: false
    # The plugin's tag, with a default as for TCPX.
    release: ""
  rdmaInstaller:
    # Installs the gIB plugin on A3 Ultra, A4 and A4X nodes, unless GKE does.
    enabled: false
    # The plugin's tag, with a default as for TCPX.
    release: ""
  deviceInjector:
    # Runs Google's NRI device injector, which gives the TCPX and TCPXO daemons their devices.
    enabled: false
  # Narrows the nodes of them all.
  nodeSelector: {}
  # Of their pods. For a system class, the chart adds the ResourceQuota that GKE asks for.
  priorityClassName: system-node-critical

# GPU memory by pod: see docs/exporter.md.
exporter:
  # It is off unless asked for, because its pods are privileged and see the node's processes.
  enabled: false
  image:
    # `make images` builds this one too.
    repository: gpudirect-exporter
    # The default is the chart's appVersion.
    tag: ""
    # Always, IfNotPresent or Never.
    pullPolicy: IfNotPresent
  # `gpudirect top` reaches it from the control plane, which in a private GKE cluster reaches only 443 and 10250.
  port: 9401
  # Adds pid and process_name to gpu_pod_memory_used_bytes. Each new process then makes a new series.
  processLabels: false
  # Accepted and ignored: the exporter sees the node's whole root, read-only.
  driverDirectories: []
  # The node's path of libnvidia-ml.so.1, if the exporter does not find it.
  nvmlLibrary: ""
  # How long a scrape waits for the driver. Keep it below the scraper's timeout.
  nvmlTimeout: 5s
  # Of each exporter.
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      memory: 256Mi
  # GPU nodes, as GKE or the GPU Operator labels them. Set it to null to choose by nodeSelector alone. Either way,
  # the exporter leaves a node while the GPU Operator changes its driver.
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: cloud.google.com/gke-accelerator, operator: Exists}]
          - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
  # Narrows the nodes further. With nvidia.com/gpu.deploy.client: "true", GPU Operator 26.7 waits for the exporter to leave.
  nodeSelector: {}
  # GPU nodes are tainted in many ways, so it tolerates all.
  tolerations: [{operator: Exists}]
  # Of the exporter's pods.
  priorityClassName: ""
  # Of the exporter's pods.
  podAnnotations: {}

  # For podMonitor and podMonitoring.
  scrapeInterval: 30s
  # A PodMonitor, for the Prometheus Operator. The labels are those that your Prometheus selects by.
  podMonitor: {enabled: false, labels: {}}
  # The alerts, for the Prometheus Operator.
  prometheusRule: {enabled: false, labels: {}}
  # A ClusterPodMonitoring, for Google's Managed Service for Prometheus.
  podMonitoring: {enabled: false}
  # The alerts, for Google's Managed Service for Prometheus.
  clusterRules: {enabled: false}
  # A ConfigMap with the dashboard, labelled for Grafana's sidecar.
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

serviceAccount:
  # Such as iam.gke.io/gcp-service-account, for the provisioner to act as a Google service account.
  annotations: {}

# The flags of Google's gpudirect-webhook: see docs/migrating.md.
legacy:
  # a3-mega or a3-high.
  machineType: a3-mega
  # Declares an eager GPUPool that makes networks.
  createNetworks: false
  # Declares an eager GPUPool that makes a node pool.
  createNodePool: false
  # That pool's zone. Set it on a regional cluster.
  zone: ""

metrics:
  # Of the webhook's pods and their Service.
  port: 8080

# debug, info, warn or error.
logLevel: info

# While no replica is ready, pods that opt in are refused.
replicas: 2
# Of each replica. GOMEMLIMIT is set to nine tenths of the memory limit.
resources:
  requests:
    cpu: 100m
    memory: 64Mi
  limits:
    memory: 256Mi
# Further variables for the webhook's container, such as [{name: HTTPS_PROXY, value: URL}].
env: []
# Of the webhook's pods. Give them a class above your training jobs', so that those cannot preempt them.
priorityClassName: ""
# Of the webhook's pods.
podAnnotations: {}
# Of the webhook's pods and the cleanup hook's.
nodeSelector: {}
# Of the webhook's pods and the cleanup hook's.
tolerations: []
