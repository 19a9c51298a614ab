/** Each problem's id is stable. Its text says what it means and what to do. */
export const PROBLEMS = {
  "down-without-notice":
    "The node is unreachable, and the cluster saw no shutdown: it lost power or its network, it crashed, or its " +
    "agent could not reach the API. Look at the machine.",
  "not-back":
    "The node went down with the whole cluster, and is not back. Its pods were stopped in place and wait for it, " +
    "until their tolerations run out. Power it on. --repair leaves it alone, unless --node-name names it.",
  "taint-missing":
    "The node is not ready or unreachable but lacks the NoExecute taint for that, so its pods are not evicted. The " +
    "controller taints slowly, or not at all, while many nodes are down. --repair adds it.",
  "no-ready-condition":
    "The node has no Ready condition, so the controller does not taint it. Look at its kubelet, and for a tool that " +
    "replaces status.conditions.",
  "unclean-shutdown":
    "Within the last 7 days a boot ended with no shutdown seen: a power cut, a crash or a forced reboot. On the " +
    "node, run: kubelet-shutdown-agent report",
  "return-stuck":
    "The node has not returned to service from its last shutdown or drill. On the node, run: kubelet-shutdown-agent doctor",
  "config-wrong":
    "The agent is armed with its last good settings, because its configuration is wrong. Correct the file and run " +
    "systemctl reload kubelet-shutdown-agent, or correct the chart's values and run helm upgrade.",
  "agent-absent": "No agent has published a status. Install it, or turn observeOnly off.",
  "agent-stopped": "The agent was stopped. On the node, run: systemctl start kubelet-shutdown-agent",
  "agent-unarmed": "The agent runs but holds no lock. On the node, run: kubelet-shutdown-agent doctor",
  "agent-other-boot":
    "The agent has not reported since the node booted. Look at its pod, or on the node run: " +
    "systemctl status kubelet-shutdown-agent",
  "agent-overdue":
    "The agent's hourly heartbeat is overdue: it died, it cannot reach the API, or a clock is wrong. Look at its pod, " +
    "or on the node run: systemctl status kubelet-shutdown-agent",
  "agent-unreadable":
    "The status annotation is damaged. To have it written again, delete its pod, or run on the node: " +
    "systemctl restart kubelet-shutdown-agent",
} as const;

export type ProblemId = keyof typeof PROBLEMS;
