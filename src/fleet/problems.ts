/** Each problem's id is stable. Its text says what it means and what to do. */
export const PROBLEMS = {
  "down-without-notice":
    "The node is unreachable, and the cluster saw no shutdown: it lost power or its network, it crashed, or its " +
    "agent could not reach the API. Look at the machine.",
  "not-back":
    "The node went down with the whole cluster, and is not back. Its pods were stopped in place and wait for it, " +
    "until their tolerations run out. Power it on. --repair leaves it alone, unless --node-name names it.",
  "taint-missing":
    "The node is not ready or unreachable but lacks the NoExecute taint for that, so its pods do not move. " +
    "Kubernetes taints slowly, or not at all, while many nodes are down. To add the taint, which evicts the pods, run " +
    "this command with --repair.",
  "no-ready-condition":
    "The node has no Ready condition, so Kubernetes would not move its pods if it went down. Look at its kubelet, and for a tool that " +
    "replaces status.conditions.",
  "unclean-shutdown":
    "Within the last 7 days the node went down without a shutdown: a power cut, a crash or a forced reboot. Its " +
    "pods were not stopped in order, so check their data. To see when, run: kubelet-shutdown-agent report --node-name NAME",
  "return-stuck":
    "The node has not returned to service from its last shutdown or drill. On the node, run: kubelet-shutdown-agent doctor",
  "config-wrong":
    "The agent is armed with its last good settings, because its configuration is wrong. Correct the file and run " +
    "systemctl reload kubelet-shutdown-agent, or correct the chart's values and run helm upgrade.",
  "agent-absent":
    "The node has no agent, or one that only observes, so a shutdown would not stop its pods in order. Install the agent, or turn observeOnly off.",
  "agent-stopped":
    "The agent was stopped, so a shutdown would not stop the pods in order. On the node, run: systemctl start kubelet-shutdown-agent",
  "agent-unarmed":
    "The agent runs, but a shutdown would not wait for it. On the node, run: kubelet-shutdown-agent doctor",
  "agent-other-boot":
    "The agent has not reported since the node booted. If that was over a minute ago, look at its pod, or on the node run: " +
    "systemctl status kubelet-shutdown-agent",
  "agent-overdue":
    "The agent reports every hour, and has not for over 90 minutes: it died, it cannot reach the API, or a clock is wrong. Look at its pod, " +
    "or on the node run: systemctl status kubelet-shutdown-agent",
  "agent-unreadable":
    "The agent's status on the Node object is damaged. To have it written again, delete the agent's pod, or run on the node: " +
    "systemctl restart kubelet-shutdown-agent",
} as const;

export type ProblemId = keyof typeof PROBLEMS;
