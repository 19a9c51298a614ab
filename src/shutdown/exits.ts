/** What the runtime says of how a pod's containers have ended. */
import { pausesUntil, retry } from "../base/retry.ts";
import {
  type ContainerEnd,
  type Exit,
  lastAttempts,
  type NaturalPhase,
  naturalPhase,
  mayEndByItself,
} from "../model/pod-end.ts";
import type { Container, Ports } from "../model/ports.ts";
import type { Pod } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";
import { settledContainers } from "./pending-starts.ts";
import { RUNTIME_LAG_MS } from "./signal-container.ts";
import type { ContainerStop } from "./stop-containers.ts";
import type { Turn } from "./turn.ts";

const START_ERROR_CODE = 128;

class StillRuns extends Error {}

/** Stopping the kubelet cuts its starts off, and the runtime records each of those as a failure. */
export function neverRan({ code, startedAt }: Exit): boolean {
  return code === START_ERROR_CODE && startedAt === undefined;
}

export async function phaseReached(
  { runtime }: Ports,
  pod: Pod,
  containers: readonly Container[],
): Promise<NaturalPhase | undefined> {
  if (!mayEndByItself(pod)) return undefined;
  const exited = lastAttempts(containers).filter(({ state }) => state === "exited");
  const exits = await Promise.all(
    exited.map(async (container) => ({ ...container, ...(await runtime.exitOf(container)) })),
  );
  return naturalPhase(pod, new Map(exits.filter((exit) => !neverRan(exit)).map(({ name, code }) => [name, code])));
}

/**
 * Throws unless the runtime confirms that nothing of the pod runs or is about to. One that fails has until the tier's end.
 * One that still lists a container has all the time that is left: a busy containerd learns of an exit many seconds late.
 */
export function confirmExits(
  context: ShutdownContext,
  pod: Pod,
  turn: Turn,
  stops: readonly ContainerStop[],
  signalledIds: readonly string[],
): Promise<ContainerEnd[]> {
  const { clock } = context.ports;
  const lagEndMs = clock.nowMs() + RUNTIME_LAG_MS;
  let lastMs = Math.max(lagEndMs, turn.stageEndMs);
  const isFinal = (error: unknown): boolean => {
    if (error instanceof StillRuns) lastMs = Math.max(lastMs, turn.lastAskMs);
    return clock.nowMs() >= (turn.calledOff.aborted ? lagEndMs : lastMs);
  };
  const pauseMs = (retries: number): number =>
    pausesUntil(clock, clock.nowMs() < lagEndMs ? lagEndMs : lastMs)(retries);
  return retry(clock, { signal: context.ended, isFinal, pauseMs }, () => readExits(context, pod, stops, signalledIds));
}

async function readExits(
  context: ShutdownContext,
  pod: Pod,
  stops: readonly ContainerStop[],
  signalledIds: readonly string[],
): Promise<ContainerEnd[]> {
  const { ports } = context;
  const { runtime } = ports;
  let containers = await settledContainers(ports, pod.runtimeUid);

  // One that has come since the turn began ends with its sandbox.
  const unsettled = new Set(containers.filter(({ state }) => state === "running").map(({ sandboxId }) => sandboxId));
  if (unsettled.size > 0 && !context.ended.aborted && stops.every(({ stopProblem }) => stopProblem === undefined)) {
    await Promise.all([...unsettled].map((id) => runtime.stopSandbox(id)));
    containers = await settledContainers(ports, pod.runtimeUid);
  }

  const running = containers.find(({ state }) => state === "running");
  if (running) {
    const cause = stops.find(({ container }) => container.id === running.id)?.stopProblem;
    throw new StillRuns(`container ${running.name} still runs`, { cause });
  }
  return Promise.all(
    lastAttempts(containers.filter(({ state }) => state === "exited")).map(async (container) => {
      const { id, name, attempt } = container;
      const exit = await runtime.exitOf(container);
      return { id, name, attempt, stoppedByAgent: signalledIds.includes(id) && !neverRan(exit), ...exit };
    }),
  );
}
