/**
 * Under the systemd cgroup driver each container is a scope, which systemd signals as soon as the system stops. A
 * drop-in in one of these folders applies to every scope of a runtime, and can make that wait for the agent.
 */
export const SCOPE_DROP_IN_FOLDERS = ["cri-containerd-.scope.d"] as const;

/** They must outlive the agent, which stops the containers through them. */
export const RUNTIME_UNITS = ["containerd.service", "crio.service"] as const;
