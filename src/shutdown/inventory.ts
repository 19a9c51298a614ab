import type { Sandbox, Ports } from "../model/ports.ts";
import type { Pod } from "../plan/pod.ts";

/**
 * The pods to plan for: those known from the API, corrected by what the runtime really holds, and any that only the
 * runtime knows. So a stale watch or a missing mirror pod cannot drop a running pod.
 */
export async function takeInventory({
  pods,
  runtime,
}: Pick<Ports, "runtime"> & { pods: Pick<Ports["pods"], "all"> }): Promise<Pod[]> {
  const [sandboxes, listed] = await Promise.all([runtime.sandboxes(), runtime.containers()]);
  // A container that was created in a sandbox which has since stopped can never start. The runtime keeps it across boots.
  const stopped = new Set(sandboxes.filter(({ ready }) => !ready).map(({ id }) => id));
  const containers = listed.filter(({ state, sandboxId }) => state !== "created" || !stopped.has(sandboxId));
  const running = containers.filter(({ state }) => state !== "exited");
  const withContainers = new Set(containers.map(({ podUid }) => podUid));
  const unclaimed = new Map(sandboxes.map((sandbox) => [sandbox.pod.uid, sandbox]));
  const alive = new Set(running.map(({ podUid }) => podUid));

  const known = pods.all().map((pod): Pod => {
    unclaimed.delete(pod.runtimeUid);
    const started = pod.terminal ? alive.has(pod.runtimeUid) : pod.started || withContainers.has(pod.runtimeUid);
    return { ...pod, started };
  });
  const unknown = [...unclaimed.values()]
    .filter((sandbox) => alive.has(sandbox.pod.uid))
    .map(async (sandbox) => {
      const own = running.filter(({ podUid }) => podUid === sandbox.pod.uid);
      const hostNetwork = sandbox.isStatic && (await runtime.usesHostNetwork(sandbox.id).catch(() => true));
      // By these a storage or network pod still gets its tier.
      const hostPaths = await Promise.all(own.map((container) => runtime.hostPathsOf(container).catch(() => [])));
      return { ...podOfSandbox(sandbox), hostNetwork, hostPaths: hostPaths.flat(), graceMs: own[0]?.graceMs };
    });
  return [...known, ...(await Promise.all(unknown))];
}

/** While the runtime does not answer, any pod may run. Each gets a turn, at which the runtime is asked again. */
export function inventoryFromApi({ pods }: { pods: Pick<Ports["pods"], "all"> }): Pod[] {
  // A static pod comes back under a mirror that may still look terminal.
  return pods.all().map((pod) => ({ ...pod, started: !pod.terminal || pod.source !== "api" }));
}

/**
 * Puts the pods whose turn an earlier process began back as they were then, even if they have ended or gone since.
 * So their turns get finished, and every later tier keeps the time that it had.
 */
export function withBegunPods(inventory: readonly Pod[], begun: readonly Pod[]): Pod[] {
  const begunUids = new Set(begun.map(({ runtimeUid }) => runtimeUid));
  const others = inventory.filter(({ runtimeUid }) => !begunUids.has(runtimeUid));
  return [...begun.map((pod) => ({ ...pod, started: true })), ...others];
}

function podOfSandbox(sandbox: Sandbox): Omit<Pod, "hostNetwork" | "hostPaths"> {
  return {
    ...sandbox.pod,
    runtimeUid: sandbox.pod.uid,
    source: sandbox.isStatic ? "unmirrored" : "api",
    labels: sandbox.labels,
    tierAnnotation: sandbox.tierAnnotation,
    priority: 0,
    externalStorage: false,
    containers: [],
    keep: false,
    started: true,
    ready: false,
    terminal: false,
    deleting: false,
  };
}
