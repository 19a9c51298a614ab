import type { Clock } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import type { StuckReturn } from "../model/status.ts";

/** Longer than an API server or a webhook takes to start. */
const STUCK_AFTER_MS = 30_000;

/** The steps of a return that keep failing. */
export class ReturnTroubles {
  readonly #clock: Clock;
  readonly #failing = new Map<string, { sinceMs: number; answer: string }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** `step` completes "the agent cannot ...". */
  failed(step: string, error: unknown): void {
    const sinceMs = this.#failing.get(step)?.sinceMs ?? this.#clock.nowMs();
    this.#failing.set(step, { sinceMs, answer: describeError(error) });
  }

  ended(step: string): void {
    this.#failing.delete(step);
  }

  /** The step that has failed for longest, if that is too long. */
  get stuck(): StuckReturn | undefined {
    const [step, { sinceMs, answer } = { sinceMs: Infinity, answer: "" }] = [...this.#failing][0] ?? [];
    if (step === undefined || this.#clock.nowMs() - sinceMs < STUCK_AFTER_MS) return undefined;
    return { step, answer, fix: `${fixFor(step, answer)} The agent keeps trying.` };
  }
}

export const START_KUBELET = "start the kubelet";

function fixFor(step: string, answer: string): string {
  if (step === START_KUBELET) return "See the journal of the kubelet's unit.";
  if (/failed calling webhook|no answer for/.test(answer) && /PATCH /.test(answer))
    return "If a webhook is in the way, get its backend running, or set its failurePolicy to Ignore for a moment.";
  if (/admission webhook|AdmissionPolicy/.test(answer)) return "Have that webhook or policy allow the agent's write.";
  if (/: 40[13] /.test(answer)) return "Fix the agent's credentials or rights; the doctor command checks them.";
  return "Bring the API server, or the way to it, back.";
}
