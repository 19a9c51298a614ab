import type { Pod } from "../plan/pod.ts";
import type { Container, Sandbox, World } from "./ports.ts";

/**
 * The pods to plan for: those known from the API, corrected by what the runtime really holds, and any that only the
 * runtime knows. So a stale watch or a missing mirror pod cannot drop a running pod.
 */
export async function takeInventory({ pods, runtime }: World): Promise<Pod[]> {
  const [sandboxes, containers] = await Promise.all([runtime.sandboxes(), runtime.containers()]);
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
      const hostNetwork = sandbox.isStatic && (await runtime.usesHostNetwork(sandbox.id).catch(() => true));
      const container = running.find(({ podUid }) => podUid === sandbox.pod.uid);
      return podOfSandbox(sandbox, hostNetwork, container);
    });
  return [...known, ...(await Promise.all(unknown))];
}

/** While the runtime does not answer, any pod may run. Each gets a turn, at which the runtime is asked again. */
export function inventoryFromApi({ pods }: World): Pod[] {
  return pods.all().map((pod) => ({ ...pod, started: !pod.terminal }));
}

function podOfSandbox(sandbox: Sandbox, hostNetwork: boolean, container: Container | undefined): Pod {
  return {
    ...sandbox.pod,
    runtimeUid: sandbox.pod.uid,
    source: sandbox.isStatic ? "unmirrored" : "api",
    labels: sandbox.labels,
    tierAnnotation: sandbox.tierAnnotation,
    priority: 0,
    graceMs: container?.graceMs,
    hostNetwork,
    hostPaths: [],
    externalStorage: false,
    containers: [],
    keep: false,
    started: true,
    ready: false,
    terminal: false,
    deleting: false,
  };
}
