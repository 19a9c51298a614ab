{{- if ne (toString (.Values.admissionPolicy).enabled) "false" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "ksa.globalName" . }}
  labels:
    {{- include "ksa.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [nodes, nodes/status, pods, pods/status, pods/eviction, events]
      - apiGroups: [coordination.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [leases]
  matchConditions:
    - name: by-an-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "ksa.name" . }}"
  variables:
    # The API server puts it there, from the pod that the token is bound to.
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([""])[0]
    - name: resource
      expression: request.resource.resource
    - name: isEviction
      expression: request.?subResource.orValue("") == "eviction"
    # The one label that an agent writes: its step, on its node's Lease.
    - name: ownLabel
      expression: 'variables.resource == "leases" ? "kubelet-shutdown-agent/step" : ""'
  validations:
    - expression: variables.node != ""
      message: an agent's token must be that of its pod, which names the node
      reason: Forbidden
    - expression: '!(variables.resource in ["nodes", "leases"]) || request.name == variables.node'
      messageExpression: '"the agent of " + variables.node + " may not write to another node"'
      reason: Forbidden
    - expression: >-
        variables.resource != "pods" || variables.isEviction ||
        dyn(oldObject).spec.?nodeName.orValue("") == variables.node
      messageExpression: '"the agent of " + variables.node + " may not write to a pod that is not on that node"'
      reason: Forbidden
    # An eviction does not say where its pod runs.
    - expression: "!variables.isEviction || request.dryRun"
      message: an agent may evict only as a dry run
      reason: Forbidden
    - expression: >-
        variables.resource != "events" || (dyn(object).?source.?host.orValue("") == variables.node &&
        (dyn(object).involvedObject.kind == "Pod" ||
        (dyn(object).involvedObject.kind == "Node" && dyn(object).involvedObject.name == variables.node)))
      messageExpression: '"the agent of " + variables.node + " may send Events only as that node, about it or a pod"'
      reason: Forbidden
    # Labels would draw other nodes' pods or traffic here, and an owner could have the object deleted.
    - expression: >-
        request.operation != "UPDATE" ||
        ([object, oldObject].all(one, one.metadata.?labels.orValue({}).all(key, key == variables.ownLabel ||
        object.metadata.?labels[?key] == oldObject.metadata.?labels[?key])) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]))
      message: an agent may not change labels or owners
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "ksa.globalName" . }}
  labels:
    {{- include "ksa.labels" . | nindent 4 }}
spec:
  policyName: {{ include "ksa.globalName" . }}
  validationActions: [Deny]
{{- end }}
