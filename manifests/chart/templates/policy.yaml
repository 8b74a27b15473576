{{- if .Values.webhook.enabled }}
# The API server applies this after the last mutating webhook. It is no webhook itself, so it holds while gpudirect is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "gpudirect.clusterMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    # A selector is free, while a condition makes the API server convert every pod for CEL.
    objectSelector:
      matchExpressions: [{key: gpudirect.dev/wired-for, operator: Exists}]
  matchConditions:
    - name: records-a-stack
      expression: |-
        {{- include "gpudirect.cel.recordsStack" . | nindent 8 }}
  variables:
    # An audit blocks no pod, not even a damaged copy of a wired one.
    - name: audited
      expression: |-
        namespaceObject.?metadata.?labels[?'gpudirect.dev/inject'].orValue('').lowerAscii() == 'audit' &&
        {{- if .Values.webhook.requireLabel }}
        !object.?metadata.?labels[?'gpudirect.dev/inject'].hasValue()
        {{- else }}
        {{- include "gpudirect.cel.saysNothing" . | nindent 8 }}
        {{- end }}
    - name: stack
      expression: object.metadata.annotations['gpudirect.dev/injected'].find('stack=[a-z]+').substring(6)
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
    # A pod with only the record is held to what every machine of its stack needs.
    - name: needs
      expression: |-
        object.metadata.annotations[?'gpudirect.dev/needs'].orValue(
          (variables.stack in ['rdma', 'nics'] ? '' : 'daemon=' + (variables.containers.filter(c, c.?image.orValue('').contains('tcpgpudmarxd')).map(c, c.name) +
            [variables.stack + '-daemon'])[0] + ',') +
          (object.spec.?hostNetwork.orValue(false) || (variables.stack in ['rdma', 'nics'] && has(object.spec.resourceClaims)) ? 'nics=0' :
           variables.stack == 'tcpxo' ? 'nics=8' : 'nics=4'))
    - name: daemon
      expression: variables.needs.find('daemon=[^,]+').replace('daemon=', '')
    - name: claim
      expression: variables.needs.find('claim=[^,]+').replace('claim=', '')
    - name: nics
      expression: int('0' + variables.needs.find('nics=[0-9]{1,3}').replace('nics=', ''))
    - name: fix
      expression: >-
        '; a mutating webhook that runs after gpudirect may have removed it, so ask an admin. ' +
        'If the pod is a copy that should not be wired, remove its annotation gpudirect.dev/injected'
  validations:
    - expression: |-
        variables.audited || variables.daemon == '' || object.spec.containers.exists(c, c.name == variables.daemon) ||
        object.spec.?initContainers.orValue([]).exists(c, c.name == variables.daemon && c.?restartPolicy.orValue('') == 'Always')
      messageExpression: >-
        'the pod is recorded as wired for ' + variables.stack + ', but lacks the sidecar ' + variables.daemon +
        ' with restartPolicy: Always' + variables.fix
    - expression: |-
        variables.audited || variables.daemon == '' || object.spec.?hostNetwork.orValue(false) ||
        'devices.gke.io/container.' + variables.daemon in object.metadata.annotations
      messageExpression: >-
        'the pod is recorded as wired for ' + variables.stack + ', but lacks the annotation devices.gke.io/container.' +
        variables.daemon + variables.fix
    # Each entry of the list opens with a brace, and the first is the default network's.
    - expression: |-
        variables.audited || variables.nics == 0 ||
        size(object.metadata.annotations[?'networking.gke.io/interfaces'].orValue('').split('{')) > variables.nics + 1
      messageExpression: >-
        'the pod is recorded as wired for ' + variables.stack + ', but lacks the annotation networking.gke.io/interfaces with its ' +
        string(variables.nics) + ' NICs' + variables.fix
    - expression: |-
        variables.audited || variables.claim == '' || variables.containers.exists(c, c.?resources.?claims.orValue([]).exists(claim, claim.name == variables.claim))
      messageExpression: >-
        'the pod is recorded as wired for ' + variables.stack + ', but lacks the resource claim ' + variables.claim + ' for its NICs' + variables.fix
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "gpudirect.clusterMetadata" . | nindent 2 }}
spec:
  policyName: gpudirect
  validationActions: [Deny]
{{- end }}
