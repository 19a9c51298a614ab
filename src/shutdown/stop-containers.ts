import type { Pod } from "../plan/pod.ts";
import type { HookResult } from "../report/report.ts";
import { endsBy } from "./clock.ts";
import { describeError } from "./errors.ts";
import type { Container, Hook, World } from "./ports.ts";

/** The kubelet's floors, which hold even when the grace is spent. */
const MIN_HOOK_MS = 1000;
const MIN_STOP_MS = 2000;

export interface StopOrder {
  readonly pod: Pod;
  readonly running: readonly Container[];
  readonly graceEndMs: number;
  readonly tierEndMs: number;
  /** Not even the floors reach past this. */
  readonly lastKillMs: number;
  /** No container gets its stop signal before this resolves. Hooks do not wait for it. */
  readonly outOfTraffic: Promise<unknown>;
  /** Awaited before anything that a container could notice. */
  beforeSignal(): Promise<unknown>;
}

export interface ContainerStop {
  readonly container: Container;
  readonly hook: HookResult | undefined;
  readonly hookProblem: string | undefined;
  readonly stopProblem: string | undefined;
}

/**
 * Stops one pod's containers as the kubelet would. All hooks start at once. A sidecar's stop signal then waits for the
 * other containers and for the sidecars declared after it, for as long as the grace lasts. Never rejects.
 */
export function stopContainers(world: World, order: StopOrder): Promise<ContainerStop[]> {
  const sidecarNames = order.pod.containers.filter(({ role }) => role === "sidecar").map(({ name }) => name);
  const stops = order.running
    .filter(({ name }) => !sidecarNames.includes(name))
    .map((container) => stopOne(world, order, container, []));
  for (const name of sidecarNames.toReversed()) {
    const earlier = [...stops];
    const containers = order.running.filter((container) => container.name === name);
    stops.push(...containers.map((container) => stopOne(world, order, container, earlier)));
  }
  return Promise.all(stops);
}

async function stopOne(
  world: World,
  order: StopOrder,
  container: Container,
  after: readonly Promise<unknown>[],
): Promise<ContainerStop> {
  const { clock, runtime } = world;
  const hook = container.preStop && (await runHook(world, order, container, container.preStop));
  await endsBy(clock, order.graceEndMs, Promise.all([order.outOfTraffic, ...after]));
  await order.beforeSignal();

  const nowMs = clock.nowMs();
  const graceMs = Math.max(order.graceEndMs - nowMs, MIN_STOP_MS);
  const limitMs = Math.min(Math.max(order.tierEndMs - nowMs, MIN_STOP_MS), Math.max(0, order.lastKillMs - nowMs));
  const stopProblem = await runtime.stopContainer(container, graceMs, limitMs).then(() => undefined, describeError);
  return { container, hook: hook?.result, hookProblem: hook?.problem, stopProblem };
}

async function runHook(
  { clock, runtime }: World,
  order: StopOrder,
  container: Container,
  hook: Hook,
): Promise<{ result: HookResult; problem?: string }> {
  if (hook.kind === "invalid") return { result: "failed", problem: hook.problem };
  // However long the hook takes, the stop signal must still come some time before SIGKILL.
  const roomMs = Math.min(MIN_STOP_MS, (order.lastKillMs - clock.nowMs()) / 2);
  const untilMs = Math.min(Math.max(order.graceEndMs, clock.nowMs() + MIN_HOOK_MS), order.lastKillMs - roomMs);
  const cutOff = new AbortController();
  try {
    const work =
      hook.kind === "sleep"
        ? clock.sleep(hook.ms, cutOff.signal)
        : order.beforeSignal().then(() => runtime.runHook(container, hook, order.pod.ip, cutOff.signal));
    return (await endsBy(clock, untilMs, work))
      ? { result: "ok" }
      : { result: "timeout", problem: "it outlasted the grace" };
  } catch (error) {
    return { result: "failed", problem: describeError(error) };
  } finally {
    cutOff.abort();
  }
}
