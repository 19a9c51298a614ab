/** The operator's own commands, which run on the host at fixed moments of a shutdown. */
import type { Policy, Tier } from "./policy.ts";

export const HOOK_MOMENTS = [
  "before-workloads",
  "before-storage",
  "before-network",
  "after-pods",
  "after-return",
] as const;
export type HookMoment = (typeof HOOK_MOMENTS)[number];

/** Where a hook's program is looked for. */
export const HOOK_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin";

export interface Hook {
  /** A DNS label that no other hook has. */
  readonly name: string;
  readonly when: HookMoment;
  /** The program and its arguments, never empty. No shell reads them. */
  readonly command: readonly string[];
  readonly timeoutMs: number;
}

/** The workloads' hooks are not among these: they come before the kubelet's stop. */
export function momentBefore(tier: Tier): HookMoment | undefined {
  return tier === "storage" || tier === "network" ? `before-${tier}` : undefined;
}

export function returnHooks({ hooks }: Pick<Policy, "hooks">): Hook[] {
  return hooks.filter(({ when }) => when === "after-return");
}
