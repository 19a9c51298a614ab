import { LATER_TIERS, type Policy } from "./policy.ts";

/** Time outside the tiers: for the fence before them, and for stragglers, statuses and the report after them. */
const FULL_RESERVE_MS = 5000;
/** From this window up, the agent's own waits have their full length. */
export const ORDINARY_WINDOW_MS = 20_000;

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** The delay that the agent asks of logind. */
export function budgetMs(policy: Policy): number {
  return periodsMs(policy) + hooksMs(policy) + FULL_RESERVE_MS;
}

export function periodsMs(policy: Policy): number {
  const groups = policy.priorityGroups.map((group) => group.periodMs);
  return sum(groups) + sum(LATER_TIERS.map((tier) => policy.tierPeriodsMs[tier]));
}

/** The time-outs of the hooks that hold the host up. */
export function hooksMs({ hooks }: Policy): number {
  return sum(hooks.filter(({ when }) => when !== "after-return").map(({ timeoutMs }) => timeoutMs));
}

/** A window that is too short keeps a smaller reserve, so that most of it still goes to the pods. */
export function reserveMs(policy: Policy, windowMs: number): number {
  if (windowMs >= budgetMs(policy)) return FULL_RESERVE_MS;
  return Math.floor(Math.min(FULL_RESERVE_MS, windowMs / 10 + 500, windowMs / 2));
}

/** One of the agent's own waits, shrunk so that it takes no larger a share of a short window than of an ordinary one. */
export function scaledToWindow(usualMs: number, windowMs: number): number {
  return usualMs * Math.min(1, Math.max(0, windowMs) / ORDINARY_WINDOW_MS);
}
