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
spec:
  containers:
  - name: main
    image: app
    resources: {limits: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: deployment}
  spec: &workload
    selector: {matchLabels: {app: a}}
    template: &template
      metadata:
        labels: {app: a}
        annotations: {gpudirect.dev/machine-type: t4}
      spec: &podSpec
        containers:
        - {name: main, image: app, resources: {limits: {nvidia.com/gpu: 1}}}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: statefulset}, spec: *workload}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: daemonset}, spec: *workload}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: replicaset}, spec: *workload}
- {apiVersion: v1, kind: ReplicationController, metadata: {name: controller}, spec: {template: *template}}
- {apiVersion: v1, kind: PodTemplate, metadata: {name: template}, template: *template}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: job}
  spec: &job
    template:
      <<: *template
      spec:
        <<: *podSpec
        restartPolicy: Never
- {apiVersion: batch/v1, kind: CronJob, metadata: {name: cronjob}, spec: {schedule: "@daily", jobTemplate: {spec: *job}}}
