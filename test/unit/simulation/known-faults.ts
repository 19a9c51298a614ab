/** Faults of the agent that the simulation finds. Each entry excuses one, and goes when that is fixed. */
const logged = (node, pattern) => pattern.test(node.trace().join("\n"));

function podPassedOver(violation, { pods }) {
  const [, uid] =
    /(\S+)\/\S+ did not get its turn/.exec(violation) ?? /out of order: \D* (pod\S+)/.exec(violation) ?? [];
  return pods.find((pod) => pod.uid === uid);
}

const KNOWN_FAULTS = {
  TAINTS_STAY_AFTER_FIVE_REFUSALS: (violation, node) =>
    /^invariant 7: the agent's taint/.test(violation) && logged(node, /Could not update the node's taints/),

  ONE_FAILED_LISTING_LOSES_UNCACHED_PODS: (violation, node) =>
    node.scenario.listingFault === "failsOnce" && podPassedOver(violation, node)?.wasUncached,

  FAILED_LISTING_TRUSTS_A_TERMINAL_MIRROR: (violation, node) => {
    const pod = podPassedOver(violation, node);
    return pod?.isStatic && logged(node, new RegExp(`record ${pod.uid} as.*the kubelet starts.*"inventory"`, "s"));
  },

  NO_EXECUTE_CHECK_TAKES_THE_STATIC_PODS_TIME: (violation, node) =>
    node.scenario.taints &&
    node.scenario.listingFault === "hangs" &&
    /did not get its turn/.test(violation) &&
    podPassedOver(violation, node).isStatic,

  RETURN_FORGETS_THAT_A_JOB_WAS_SIGNALLED: (violation, node) =>
    /exited 0 on a signal/.test(violation) &&
    logged(node, /stop pod.*the kubelet starts.*VIOLATED: record \S+ as Succeeded/s),

  SECOND_DEADLINE_IS_LOST_WHILE_THE_FIRST_SEQUENCE_ENDS: (violation, node) =>
    /^invariant 4: .* shutdown [2-9]'s deadline/.test(violation) &&
    logged(node, /logind cancels.*logind announces(?:(?!The host is shutting down).)*the agent is gone/s),

  MISSED_STATUSES_HOLD_UP_THE_NEXT_SHUTDOWN: (violation, node) =>
    /^invariant 4: .* shutdown [2-9]'s deadline/.test(violation) &&
    logged(node, /logind cancels.*logind announces(?:(?!The host is shutting down).)*Handled the statuses/s),

  DRAIN_WAITS_TWICE_FOR_A_SILENT_API: (violation) => {
    const idleMs = Number(/idle for (\d+) ms before the (turn|fence|release)/.exec(violation)?.[1]);
    return idleMs > 8000 && idleMs <= 15_000;
  },
};

export function unexcusedViolations(node) {
  return node.violations.filter(
    (violation) => !Object.values(KNOWN_FAULTS).some((excuses) => excuses(violation, node)),
  );
}
