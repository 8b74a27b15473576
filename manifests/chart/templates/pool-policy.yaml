{{- if and .Values.webhook.enabled (include "gpudirect.provisioner.enabled" .) }}
# `kubectl replace` drops finalizers, and a change of deletionPolicy comes before its finalizer. This keeps a GPUPool
# from vanishing in those moments with its resources still there. It holds while gpudirect is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "gpudirect.nameAndLabels" (list . "gpudirect-teardown" "webhook") | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [gpudirect.dev]
        apiVersions: ["*"]
        resources: [gpupools]
        operations: [UPDATE, DELETE]
  matchConditions:
    - name: has-resources-and-would-go
      expression: |-
        size(oldObject.?status.?resources.orValue([])) > 0 &&
        (request.operation == 'DELETE' || has(oldObject.metadata.deletionTimestamp))
  variables:
    - name: pool
      expression: "request.operation == 'DELETE' ? oldObject : object"
  validations:
    - expression: |-
        variables.pool.spec.deletionPolicy != 'Delete' || 'gpudirect.dev/teardown' in variables.pool.metadata.?finalizers.orValue([])
      messageExpression: >-
        'without the finalizer gpudirect.dev/teardown, the GPUPool would go and leave its resources behind; ' +
        (request.operation == 'DELETE' ? 'try again once the provisioner has added it' : 'let the deletion finish') +
        ', or set deletionPolicy to Retain'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "gpudirect.nameAndLabels" (list . "gpudirect-teardown" "webhook") | nindent 2 }}
spec:
  policyName: gpudirect-teardown
  validationActions: [Deny]
{{- end }}
