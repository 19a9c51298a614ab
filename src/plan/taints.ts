import { keyProblem, valueProblem } from "./labels.ts";

export const EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"] as const;
export type Effect = (typeof EFFECTS)[number];

export interface Taint {
  readonly key: string;
  readonly value: string;
  readonly effect: Effect;
}

export const NOT_READY_TAINT: Taint = { key: "node.kubernetes.io/not-ready", value: "", effect: "NoExecute" };
export const UNREACHABLE_TAINT: Taint = { key: "node.kubernetes.io/unreachable", value: "", effect: "NoExecute" };

/** What is undefined matches anything. */
export interface Toleration {
  readonly key?: string | undefined;
  readonly value?: string | undefined;
  readonly effect?: string | undefined;
}

/** A removal without an effect removes the key under every effect. */
export type TaintChange =
  | ({ readonly action: "add" } & Taint)
  | { readonly action: "remove"; readonly key: string; readonly effect?: Effect | undefined };

const FORMS = "write key=value:Effect or key:Effect";

/** Reads one taint as `kubectl taint` does; nothing is trimmed. Throws a SyntaxError that says what to write. */
export function parseTaint(text: string): TaintChange {
  const removal = text.endsWith("-");
  const [pair = "", effectText, ...moreEffects] = (removal ? text.slice(0, -1) : text).split(":");
  if (text === "") throw new SyntaxError(`a taint cannot be empty; ${FORMS}`);
  if (moreEffects.length > 0) throw new SyntaxError(`it has more than one ':'; ${FORMS}`);

  if (effectText === undefined) {
    if (!removal) throw new SyntaxError(`it has no effect; ${FORMS}, with one of ${EFFECTS.join(", ")}`);
    if (pair.includes("=")) throw new SyntaxError("to remove a taint, write key- or key:Effect-");
    refuse(keyProblem(pair));
    return { action: "remove", key: pair };
  }

  const effect = parseEffect(effectText);
  const [key = "", value = "", ...moreValues] = pair.split("=");
  if (moreValues.length > 0) throw new SyntaxError(`it has more than one '='; ${FORMS}`);
  refuse(valueProblem(value) ?? keyProblem(key));
  return removal ? { action: "remove", key, effect } : { action: "add", key, value, effect };
}

function refuse(problem: string | undefined): void {
  if (problem !== undefined) throw new SyntaxError(problem);
}

function parseEffect(text: string): Effect {
  const meant = EFFECTS.find((effect) => effect.toLowerCase() === text.replace(/[^a-z]/gi, "").toLowerCase());
  if (meant === text) return meant;
  throw new SyntaxError(`its effect is unknown; write ${meant ?? `one of ${EFFECTS.join(", ")}`}`);
}

export function formatTaint(taint: Taint | TaintChange): string {
  if ("action" in taint && taint.action === "remove") return `${taint.key}${taint.effect ? `:${taint.effect}` : ""}-`;
  return `${taint.key}${taint.value ? `=${taint.value}` : ""}:${taint.effect}`;
}

/** Whether `change` is about this taint. A taint's identity is its key and effect. */
export function concerns(change: Taint | TaintChange, taint: { key?: unknown; effect?: unknown }): boolean {
  return change.key === taint.key && (change.effect === undefined || change.effect === taint.effect);
}

export function isTolerated(taint: Taint, tolerations: readonly Toleration[] = []): boolean {
  return tolerations.some(({ key = taint.key, value = taint.value, effect = taint.effect }) => {
    return key === taint.key && value === taint.value && effect === taint.effect;
  });
}

/** The first addition that kubectl would refuse in this list, with the reason. */
export function findConflict(changes: readonly TaintChange[]): { index: number; problem: string } | undefined {
  for (const [index, change] of changes.entries()) {
    if (change.action !== "add") continue;
    const other = changes.find(
      (candidate, position) => (position < index || candidate.action === "remove") && concerns(candidate, change),
    );
    if (other?.action === "add") return { index, problem: "an earlier entry adds the same key and effect; keep one" };
    if (other) return { index, problem: "another entry removes this taint; keep one of the two" };
  }
  return undefined;
}
