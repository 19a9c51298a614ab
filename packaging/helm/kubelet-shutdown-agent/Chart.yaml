apiVersion: v2
name: kubelet-shutdown-agent
description: Stops a Kubernetes node's pods in a safe order when its host shuts down
type: application
version: 0.3.0
appVersion: 0.3.0
# From this version on, a pod's token names its node and admission policies are stable.
kubeVersion: ">=1.30.0-0"
