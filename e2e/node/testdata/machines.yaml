version: 1
registryMirrors: {us-docker.pkg.dev/gce-ai-infra: localhost}
machines:
  a3-megagpu-8g:
    taints: ["example.com/changed=true:NoSchedule"]
