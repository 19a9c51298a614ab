apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "ksa.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "ksa.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
# RBAC cannot say "on its own node". The admission policy does that for the writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "ksa.globalName" . }}
  labels:
    {{- include "ksa.labels" . | nindent 4 }}
rules:
  # The cordon, the taints and the status annotation; then the conditions and volumesInUse.
  - { apiGroups: [""], resources: [nodes], verbs: [get, patch] }
  - { apiGroups: [""], resources: [nodes/status], verbs: [patch] }
  - { apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete] }
  - { apiGroups: [""], resources: [pods/status], verbs: [patch] }
  - { apiGroups: [""], resources: [events], verbs: [create] }
  # Whether a volume's detach is over, which the storage pods wait for.
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get] }
  # A drill's guards: they list the budgets, try evictions as dry runs, and read whether a Job would fail for good.
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list] }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: [batch], resources: [jobs], verbs: [get] }
  # Which pods serve a webhook that the way back needs. doctor also warns if the API's address is a Service's.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
  - { apiGroups: [""], resources: [services], verbs: [get, list] }
  # When a stopping pod has left its Services.
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "ksa.globalName" . }}
  labels:
    {{- include "ksa.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "ksa.globalName" . }} }
subjects:
  {{- include "ksa.account" . | nindent 2 }}
---
# The node's heartbeat and step, while the kubelet is stopped; and the other nodes' steps.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "ksa.globalName" . }}
  namespace: kube-node-lease
  labels:
    {{- include "ksa.labels" . | nindent 4 }}
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "ksa.globalName" . }}
  namespace: kube-node-lease
  labels:
    {{- include "ksa.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "ksa.globalName" . }} }
subjects:
  {{- include "ksa.account" . | nindent 2 }}
---
# A pod that is told to stop looks whether that is for an upgrade or for good.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "ksa.name" . }}-own
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "ksa.labels" . | nindent 4 }}
rules:
  - { apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ include "ksa.name" . }}], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "ksa.name" . }}-own
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "ksa.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "ksa.name" . }}-own }
subjects:
  {{- include "ksa.account" . | nindent 2 }}
{{- if (.Values.config).distribution }}
---
# The API servers' own addresses, for when the way through this node's distribution is down.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "ksa.globalName" . }}-servers
  namespace: default
  labels:
    {{- include "ksa.labels" . | nindent 4 }}
rules:
  - { apiGroups: [""], resources: [endpoints], resourceNames: [kubernetes], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "ksa.globalName" . }}-servers
  namespace: default
  labels:
    {{- include "ksa.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "ksa.globalName" . }}-servers }
subjects:
  {{- include "ksa.account" . | nindent 2 }}
{{- end }}
