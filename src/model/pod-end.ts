import type { Settings } from "../config/settings.ts";
import type { ContainerSpec, Pod, RestartRule } from "../plan/pod.ts";

export interface Exit {
  readonly code: number;
  readonly reason: string;
  readonly startedAt?: string | undefined;
  readonly finishedAt?: string | undefined;
}

export interface ContainerEnd extends Exit {
  readonly id: string;
  readonly name: string;
  readonly attempt: number;
  /** It still ran when its pod's turn came. */
  readonly stoppedByAgent: boolean;
}

/** How a pod ended: all that its final status is made from. */
export type PodEnd = {
  /** The agent withdrew it with a delete, which left no mark. */
  readonly deletedByAgent?: boolean | undefined;
} & (
  | { readonly kind: "rejected"; readonly message: string }
  | {
      readonly kind: "terminated";
      readonly message: string;
      readonly containers: readonly ContainerEnd[];
      /** It keeps its phase, and the kubelet starts it again. */
      readonly inPlace?: boolean | undefined;
    }
  | { readonly kind: "finished"; readonly phase: NaturalPhase; readonly containers: readonly ContainerEnd[] }
);

export type NaturalPhase = "Succeeded" | "Failed";

export const REASONS = { terminated: "Terminated", rejected: "NodeShutdown" } as const;

interface Wording {
  readonly terminated: string;
  readonly rejected: string;
  readonly rejectedEvent: string;
}

export const MESSAGES: Readonly<Record<Settings["messages"], Wording>> = {
  original: {
    terminated: "Pod was terminated in response to node shutdown.",
    rejected: "Pod was rejected as node is shutting down.",
    rejectedEvent: "Pod was rejected as node is shutting down.",
  },
  kubelet: {
    terminated: "Pod was terminated in response to imminent node shutdown.",
    rejected: "Pod was rejected: Pod was rejected as the node is shutting down.",
    rejectedEvent: "Pod was rejected as the node is shutting down.",
  },
};

/** The runtime also keeps a container's earlier attempts; only the last one speaks for it. */
export function lastAttempts<T extends Pick<ContainerEnd, "name" | "attempt">>(containers: readonly T[]): T[] {
  const ascending = containers.toSorted((a, b) => a.attempt - b.attempt);
  return [...new Map(ascending.map((container) => [container.name, container])).values()];
}

export function runsToCompletion(pod: Pod): boolean {
  const mains = pod.containers.filter(({ role }) => role === "main");
  return mains.length > 0 && mains.every(({ restartPolicy }) => restartPolicy !== "Always");
}

/** An init container that is never restarted fails its pod, whatever the others' policies. */
export function mayEndByItself(pod: Pod): boolean {
  return (
    runsToCompletion(pod) ||
    pod.containers.some(({ role, restartPolicy }) => role === "init" && restartPolicy === "Never")
  );
}

/** The phase that the kubelet would give the pod for these exits, or undefined if it would go on running it. */
export function naturalPhase(pod: Pod, exitCodes: ReadonlyMap<string, number>): NaturalPhase | undefined {
  if (pod.containers.some((spec) => ruleFor(spec, exitCodes.get(spec.name))?.restartsAll)) return undefined;
  const outcomes = (role: "init" | "main"): (NaturalPhase | undefined)[] =>
    pod.containers.filter((spec) => spec.role === role).map((spec) => outcomeOf(spec, exitCodes.get(spec.name)));
  const mains = outcomes("main");
  if (runsToCompletion(pod) && !mains.includes(undefined)) return mains.includes("Failed") ? "Failed" : "Succeeded";
  return outcomes("init").includes("Failed") ? "Failed" : undefined;
}

/** Undefined if the container has not exited, or would be started again. */
function outcomeOf(spec: ContainerSpec, code: number | undefined): NaturalPhase | undefined {
  if (code === undefined || ruleFor(spec, code)) return undefined;
  if (code === 0) return "Succeeded";
  return spec.restartPolicy === "Never" ? "Failed" : undefined;
}

function ruleFor({ restartRules }: ContainerSpec, code: number | undefined): RestartRule | undefined {
  if (code === undefined) return undefined;
  return restartRules?.find(({ operator, exitCodes }) => exitCodes.includes(code) === (operator === "In"));
}
