/** After a cluster shutdown the nodes uncordon together. Else the first one up would get every pending pod. */
import { childAbort } from "../../base/abort.ts";
import { endsBy } from "../../base/clock.ts";
import { Refusal } from "../../base/errors.ts";
import { askedPauseMs, waitAsAsked } from "../../base/retry-after.ts";
import type { PeerLease, StepFilter } from "../../model/leases.ts";
import type { Ports } from "../../model/ports.ts";
import { STOPPING_STEPS } from "../../plan/node-steps.ts";
import { sight } from "../../shutdown/sightings.ts";
import type { CompletionContext } from "../return-context.ts";

const PATIENCE_MS = 180_000;
const TICK_MS = 1000;
/** The scheduler places a handful of pods faster than two cordons can go. More than a beat, which a peer may miss. */
const FIRST_UP_DELAY_MS = 1300;
/** A peer's time since its boot is known to the second. */
const UP_ERROR_MS = 1000;
/** A node that fell silent longer than this before the shutdown had no part in it. */
const MARGIN_MS = 120_000;
/** An API server that has only just started forbids what it will soon allow. */
const REFUSALS = 3;
/** The second are for the nodes that could not tell of their shutdown. */
const FILTERS: readonly StepFilter[] = [["returning", ...STOPPING_STEPS], ["armed"]];

export function sayReturning({ membership, cutShort }: CompletionContext): void {
  void membership?.say("returning", cutShort, true);
}

export function sayArmed(context: CompletionContext): void {
  context.saidArmed = context.membership?.say("armed", context.cutShort, context.keeper.current !== undefined);
}

/** Call after a step that ends only once the API has answered. */
export function noteApiIsUp(context: CompletionContext): void {
  context.apiSinceMs = context.ports.clock.nowMs();
}

export function threeMinutesOfApi({ ports, apiSinceMs = ports.clock.nowMs() }: CompletionContext): number {
  return apiSinceMs + PATIENCE_MS;
}

export async function awaitFormerMembers(context: CompletionContext, untilMs: number): Promise<void> {
  const { ports, keeper, cutShort, saidArmed } = context;
  const { clock, log } = ports;
  const waiting = childAbort(cutShort);
  const startedAtMs = Date.parse(keeper.current?.startedAt ?? "");
  let missing: string | undefined;
  const untilAllAreBack = async (): Promise<void> => {
    await saidArmed;
    for (let refusals = 0, tookMs = 0; !waiting.signal.aborted && refusals < REFUSALS;) {
      // All nodes look on the same beat of the wall clock, so that they find the last one back at once.
      const pauseMs = 2 * tookMs;
      await clock.sleep(pauseMs + TICK_MS - ((clock.wallTime().getTime() + pauseMs) % TICK_MS), waiting.signal);
      const sinceMs = clock.nowMs();
      let askedMs = 0;
      try {
        const found = await callTheRoll(ports, startedAtMs, waiting.signal);
        if (found.missing === undefined)
          return await clock.sleep(found.isFirstUp ? FIRST_UP_DELAY_MS : 0, waiting.signal);
        if (found.missing !== missing)
          log.info({ node: found.missing }, "The node stays cordoned until the other nodes are back");
        missing = found.missing;
      } catch (error) {
        if (error instanceof Refusal) refusals++;
        askedMs = askedPauseMs(error);
      }
      tookMs = clock.nowMs() - sinceMs;
      await waitAsAsked(clock, askedMs, untilMs, waiting.signal);
    }
  };
  if (!(await endsBy(clock, untilMs, untilAllAreBack(), cutShort)) && !cutShort.aborted)
    log.warn({ node: missing }, "Not all nodes are back in time, so this one is uncordoned without them");
  waiting.abort();
}

/** Finds one node that was there at the shutdown and is not back, or else whether this one was up before the others. */
async function callTheRoll(
  { leases, clock, site }: Ports,
  startedAtMs: number,
  signal: AbortSignal,
): Promise<{ missing?: string; isFirstUp?: boolean }> {
  const isBack = (lease: PeerLease): boolean =>
    lease.step === "armed" && (sight(lease, undefined, 0)?.liveUntilMs ?? 0) > 0;
  const upTimesMs: number[] = [];
  for (const steps of FILTERS) {
    let next: string | undefined;
    do {
      const page = await leases.list(steps, next, signal);
      if (!page) throw new Refusal("the reader role is missing");
      // A host without a battery for its clock boots at the time at which it went down.
      const downMs = Math.max(startedAtMs, clock.wallTime().getTime(), page.serverTimeMs ?? 0) - startedAtMs;
      const wasThere = ({ said, renewed }: PeerLease): boolean =>
        Math.min(said.agoMs, renewed.agoMs) < downMs + MARGIN_MS;
      const missing = page.leases.find((lease) => wasThere(lease) && !isBack(lease));
      if (missing) return { missing: missing.node };
      upTimesMs.push(...page.leases.filter(isBack).map(({ note, said }) => (note.upMs ?? Infinity) + said.agoMs));
      next = page.next;
    } while (next !== undefined);
  }
  const ownMs = clock.nowMs() - site.bootedAtMs;
  return { isFirstUp: upTimesMs.length > 0 && upTimesMs.every((upMs) => upMs < ownMs + UP_ERROR_MS) };
}
