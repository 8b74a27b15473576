# Nothing is pulled, and the provisioner finds Google Cloud's ports closed.
image: {pullPolicy: Never}
env: [{name: GCE_METADATA_HOST, value: "127.0.0.1:1"}]
provisioner: {computeEndpoint: "http://127.0.0.1:1", containerEndpoint: "http://127.0.0.1:1"}
exporter:
  image: {pullPolicy: Never}
  processLabels: true
# This node's network accepts policies, but does not enforce them.
networkPolicy: {enabled: true}
# The installer stays off the node until a test gives it the label.
nodeComponents:
  rdmaInstaller: {enabled: true}
  nodeSelector: {example.com/install: "true"}
machineTable: |
  version: 1
  pluginWaitSeconds: 2
  registryMirrors: {us-docker.pkg.dev/gce-ai-infra: localhost}
  stacks:
    tcpxo:
      daemon: {image: localhost/daemon, imagePullPolicy: Never}
      defaultRelease: v1.0.15
      releases:
        v1.0.15: {daemon: test}
