# Every built-in kind that holds a pod, among documents that must pass through.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  a: &same "on" # an anchor that stays
  b: *same
---
apiVersion: v1
kind: Pod
metadata:
  name: pod
  annotations:
    gpudirect.dev/machine-type: g2-standard-4 # why this one
    gpudirect.dev/injected: machine=g2-standard-4,stack=schedule
spec:
  containers:
  - name: main
    image: app
    resources: {limits: {nvidia.com/gpu: 1}}
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-l4
    node.kubernetes.io/instance-type: g2-standard-4
  tolerations:
  - key: nvidia.com/gpu
    operator: Exists
    effect: NoSchedule
---
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: deployment}
  spec:
    selector: {matchLabels: {app: a}}
    template:
      metadata:
        labels: {app: a}
        annotations: {gpudirect.dev/machine-type: t4, gpudirect.dev/injected: 'machine=n1-t4,stack=schedule'}
      spec:
        containers:
        - {name: main, image: app, resources: {limits: {nvidia.com/gpu: 1}}}
        nodeSelector:
          cloud.google.com/gke-accelerator: nvidia-tesla-t4
        tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: statefulset}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}, annotations: {gpudirect.dev/machine-type: t4, gpudirect.dev/injected: 'machine=n1-t4,stack=schedule'}}, spec: {containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 1}}}], nodeSelector: {cloud.google.com/gke-accelerator: nvidia-tesla-t4}, tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}}}}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: daemonset}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}, annotations: {gpudirect.dev/machine-type: t4, gpudirect.dev/injected: 'machine=n1-t4,stack=schedule'}}, spec: {containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 1}}}], nodeSelector: {cloud.google.com/gke-accelerator: nvidia-tesla-t4}, tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}}}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: replicaset}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}, annotations: {gpudirect.dev/machine-type: t4, gpudirect.dev/injected: 'machine=n1-t4,stack=schedule'}}, spec: {containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 1}}}], nodeSelector: {cloud.google.com/gke-accelerator: nvidia-tesla-t4}, tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}}}}
- {apiVersion: v1, kind: ReplicationController, metadata: {name: controller}, spec: {template: {metadata: {labels: {app: a}, annotations: {gpudirect.dev/machine-type: t4, gpudirect.dev/injected: 'machine=n1-t4,stack=schedule'}}, spec: {containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 1}}}], nodeSelector: {cloud.google.com/gke-accelerator: nvidia-tesla-t4}, tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}}}}
- {apiVersion: v1, kind: PodTemplate, metadata: {name: template}, template: {metadata: {labels: {app: a}, annotations: {gpudirect.dev/machine-type: t4, gpudirect.dev/injected: 'machine=n1-t4,stack=schedule'}}, spec: {containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 1}}}], nodeSelector: {cloud.google.com/gke-accelerator: nvidia-tesla-t4}, tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: job}
  spec:
    template:
      metadata:
        labels: {app: a}
        annotations: {gpudirect.dev/machine-type: t4, gpudirect.dev/injected: 'machine=n1-t4,stack=schedule'}
      spec:
        containers:
        - {name: main, image: app, resources: {limits: {nvidia.com/gpu: 1}}}
        restartPolicy: Never
        nodeSelector:
          cloud.google.com/gke-accelerator: nvidia-tesla-t4
        tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
- {apiVersion: batch/v1, kind: CronJob, metadata: {name: cronjob}, spec: {schedule: "@daily", jobTemplate: {spec: {template: {metadata: {labels: {app: a}, annotations: {gpudirect.dev/machine-type: t4, gpudirect.dev/injected: 'machine=n1-t4,stack=schedule'}}, spec: {containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 1}}}], restartPolicy: Never, nodeSelector: {cloud.google.com/gke-accelerator: nvidia-tesla-t4}, tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}}}}}}
