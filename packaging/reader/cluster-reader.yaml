# Optional. It lets the agents that use their kubelet's credentials keep in order with other nodes, and
# see what could keep a node from coming back. It grants no write. The chart needs none of this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-shutdown-agent-reader
rules:
  # Which pods serve a webhook that the way back needs.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
  # When a stopping pod has left its Services.
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
  # A drill's guards: how many pods a budget lets go, and whether a Job would fail for good.
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list] }
  - { apiGroups: [batch], resources: [jobs], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubelet-shutdown-agent-reader
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubelet-shutdown-agent-reader }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes" }
---
# Whether another node stays in service, and how far those are that go down at the same time.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-shutdown-agent-reader
  namespace: kube-node-lease
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubelet-shutdown-agent-reader
  namespace: kube-node-lease
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-shutdown-agent-reader }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes" }
