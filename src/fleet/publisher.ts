import { setImmediate } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { childAbort } from "../base/abort.ts";
import { type Clock, endsWithin } from "../base/clock.ts";
import { describeError, Refusal, warnOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { backoffMs } from "../base/retry.ts";
import { askedPauseMs } from "../base/retry-after.ts";
import { type Api, statusCodeOf } from "../kube/client.ts";
import { apiTime } from "../kube/conditions.ts";
import { whyDegraded } from "../model/concerns.ts";
import { API_AWAY, causeOf } from "../model/problem-causes.ts";
import type { Report } from "../model/report.ts";
import type { AgentStatus, Troubles } from "../model/status.ts";
import type { History } from "../model/summary.ts";
import {
  HEARTBEAT_MS,
  LONGEST_PROBLEM,
  LONGEST_TROUBLE,
  type PastRun,
  type PublishedStatus,
  STATUS_ANNOTATION,
} from "./annotation.ts";
import { summarise, SUMMARY_ANNOTATION } from "./last-shutdown.ts";

/** A change waits this long for others to join it. An agent passes through "unarmed" at every start. */
const SETTLE_MS = { armed: 2000, unarmed: 15_000 };
/** The gap between writes doubles while they keep coming, and a quiet spell ends that. */
const FIRST_GAP_MS = 2000;
const LONGEST_GAP_MS = 600_000;
const QUIET_MS = 2 * LONGEST_GAP_MS;
const FIRST_RETRY_MS = 1000;
/** Someone may be waiting for the status when an API that was away is back. A refusal tends to last. */
const LONGEST_RETRY_MS = { away: 30_000, refused: 300_000 };
/** A few are normal at boot: the API may come up, and the kubelet register the node, only after the agent has started. */
const QUIET_FAILURES = 6;
const CLOSE_CAP_MS = 1000;
/** The host waits for the agent's exit, and the API may have gone down with the node. */
const LAST_WORD_CAP_MS = 250;

interface Past extends Pick<PublishedStatus, "lastShutdown" | "lastDrill"> {
  /** For an annotation of its own. Null removes that, and undefined leaves it as it is. */
  readonly summary?: string | null | undefined;
}

type Present = Omit<PublishedStatus, "version" | "bootId" | "writtenAt" | keyof Past>;
type News = Present & Past;

export interface Publishing {
  readonly api: Api;
  readonly nodeName: string;
  readonly bootId: string;
  readonly version: string;
  readonly clock: Clock;
  readonly log: Log;
}

/**
 * Keeps the node's status and summary. Every write to a node reaches each watcher of nodes in the cluster, so it writes
 * rarely. It writes nothing during a shutdown or a drill: that would void the resourceVersion of the sequence's writes.
 */
export class StatusPublisher {
  readonly #publishing: Publishing;
  /** Undefined before the first status, and during a shutdown or a drill. */
  #state: (Present & { readonly state: keyof typeof SETTLE_MS }) | undefined;
  #past: Past = {};
  /** What the node is known to carry. */
  #published: News | undefined;
  /** Fires, and is replaced, when there is something else to say. */
  #turn = childAbort();
  #closed = false;
  #lastWord: Promise<unknown> | undefined;
  /** A process that has neither armed nor written has nothing to take back. */
  #wasInService = false;
  #failures = 0;
  #recentWrites = 0;
  #lastWriteMs = -Infinity;
  #notBeforeMs = -Infinity;
  /** By the API, with Retry-After. */
  #putOffUntilMs = -Infinity;
  #heartbeatDueMs = -Infinity;

  constructor(publishing: Publishing) {
    this.#publishing = publishing;
  }

  statusChanged(status: AgentStatus): void {
    const before = this.#news();
    this.#state = presentOf(status);
    this.#wasInService ||= status.kind === "armed";
    // These are news only for a short time, and do not flap by themselves, so they sit out no gap.
    const isAwaited =
      before?.returning !== this.#state?.returning ||
      !isDeepStrictEqual(before?.scheduledShutdown, this.#state?.scheduledShutdown);
    if (isAwaited) this.#notBeforeMs = this.#putOffUntilMs;
    // A problem whose wording keeps changing must not keep putting its write off.
    const isOnItsWay = before?.state === this.#state?.state && !isDeepStrictEqual(before, this.#published);
    if (isAwaited || !isOnItsWay) this.#reconsider(before);
  }

  historyChanged({ lastShutdown, lastDrill }: History): void {
    const before = this.#news();
    const summary = (lastShutdown && summarise(lastShutdown)) ?? null;
    this.#past = { lastShutdown: pastRunOf(lastShutdown), lastDrill: pastRunOf(lastDrill), summary };
    this.#reconsider(before);
  }

  /**
   * One try, which nothing waits for, so that a node that stays off has its summary too. The status is left alone: a
   * shutdown in it tells every version of `nodes` that the node is back.
   */
  shutdownEnded(report: Report): void {
    const { api, nodeName, log } = this.#publishing;
    if (report.trigger === "drill" || report.outcome === "cancelled") return;
    this.#published = undefined;
    const writing = setImmediate().then(() => {
      if (report.problems.some((problem) => causeOf(problem) === API_AWAY)) throw new Error("the API did not answer");
      return annotate(api, nodeName, { [SUMMARY_ANNOTATION]: summarise(report) }, childAbort().signal);
    });
    this.#lastWord = writing.catch((error: unknown) =>
      log.info({ error: describeError(error) }, "The cluster gets the shutdown's summary when the node is back"),
    );
  }

  /** Says that the agent has stopped, unless a shutdown is the reason. Never rejects, and returns within a second. */
  async close(): Promise<void> {
    const saysSo = this.#state !== undefined && this.#wasInService && !this.#closed;
    this.#closed = true;
    this.#turn.abort();
    const { clock, log } = this.#publishing;
    if (!saysSo) return void (this.#lastWord && (await endsWithin(clock, LAST_WORD_CAP_MS, this.#lastWord)));
    const attempt = childAbort();
    const writing = this.#write({ state: "stopped", ...this.#past }, attempt.signal);
    await endsWithin(clock, CLOSE_CAP_MS, writing.catch(warnOf(log, "The agent's stop was not published")));
    attempt.abort();
  }

  #news(): News | undefined {
    return this.#state && { ...this.#state, ...this.#past };
  }

  #reconsider(before: News | undefined): void {
    if (this.#closed || isDeepStrictEqual(before, this.#news())) return;
    this.#turn.abort();
    this.#turn = childAbort();
    if (this.#state) void this.#keepPublished(SETTLE_MS[this.#state.state], this.#turn.signal);
  }

  async #keepPublished(settleMs: number, signal: AbortSignal): Promise<void> {
    const { clock } = this.#publishing;
    await clock.sleep(settleMs, signal);
    while (!signal.aborted) {
      const isKnown = isDeepStrictEqual(this.#news(), this.#published);
      await clock.sleep((isKnown ? this.#heartbeatDueMs : this.#notBeforeMs) - clock.nowMs(), signal);
      const news = this.#news();
      if (news && !signal.aborted) await this.#publish(news, signal);
    }
  }

  async #publish(news: News, signal: AbortSignal): Promise<void> {
    const { clock, log } = this.#publishing;
    // A write that fails or is cut off may have landed all the same.
    this.#published = undefined;
    this.#wasInService = true;
    try {
      await this.#write(news, signal);
    } catch (error) {
      if (signal.aborted) return;
      if (this.#failures === QUIET_FAILURES) warnOf(log, "The node's status is not published; still trying")(error);
      const longestMs = LONGEST_RETRY_MS[error instanceof Refusal ? "refused" : "away"];
      this.#putOffUntilMs = clock.nowMs() + askedPauseMs(error);
      const retryAtMs = clock.nowMs() + backoffMs(this.#failures++, FIRST_RETRY_MS, longestMs);
      this.#notBeforeMs = Math.max(retryAtMs, this.#putOffUntilMs);
      return;
    }
    const nowMs = clock.nowMs();
    if (nowMs - this.#lastWriteMs > QUIET_MS) this.#recentWrites = 0;
    this.#published = news;
    this.#failures = 0;
    this.#lastWriteMs = nowMs;
    this.#notBeforeMs = nowMs + backoffMs(this.#recentWrites++, FIRST_GAP_MS, LONGEST_GAP_MS);
    this.#heartbeatDueMs = nowMs + backoffMs(0, HEARTBEAT_MS, HEARTBEAT_MS);
  }

  #write({ summary, ...news }: News, signal: AbortSignal): Promise<unknown> {
    const { api, nodeName, version, bootId, clock } = this.#publishing;
    const status: PublishedStatus = { version, bootId, writtenAt: apiTime(clock.wallTime()), ...news };
    return annotate(
      api,
      nodeName,
      { [STATUS_ANNOTATION]: JSON.stringify(status), [SUMMARY_ANNOTATION]: summary },
      signal,
    );
  }
}

/** For an agent that leaves for good. A node that has been deleted carries nothing. */
export async function withdrawStatus(api: Api, nodeName: string, signal: AbortSignal): Promise<void> {
  await annotate(api, nodeName, { [STATUS_ANNOTATION]: null, [SUMMARY_ANNOTATION]: null }, signal).catch(
    (error: unknown) => {
      if (statusCodeOf(error) !== 404) throw error;
    },
  );
}

function annotate(api: Api, nodeName: string, annotations: object, signal: AbortSignal): Promise<unknown> {
  const body = { metadata: { annotations } };
  const patch = (subresource: string): Promise<unknown> =>
    api.request({ method: "PATCH", path: `/api/v1/nodes/${nodeName}${subresource}`, body, signal });
  // What refuses the uncordon refuses this too, just when there is something to say. It seldom judges the status.
  return patch("").catch((error: unknown) =>
    mayBeAdmission(error) ? patch("/status") : Promise.reject(error as Error),
  );
}

function mayBeAdmission(error: unknown): boolean {
  return /webhook|AdmissionPolicy|no answer for/.test(describeError(error));
}

function presentOf(status: AgentStatus): (Present & { readonly state: keyof typeof SETTLE_MS }) | undefined {
  if (status.kind !== "armed" && status.kind !== "unarmed") return undefined;
  const schedule = status.scheduled && { scheduledShutdown: status.scheduled };
  return status.kind === "armed"
    ? { state: "armed", ...troublesToTell(status), ...(status.isReturning && { returning: true }), ...schedule }
    : { state: "unarmed", problem: status.problem.slice(0, LONGEST_PROBLEM), ...schedule };
}

function troublesToTell({ stuckReturn: stuck, configFault }: Troubles): Pick<News, "stuckReturn" | "configFault"> {
  return {
    ...(stuck && { stuckReturn: `cannot ${stuck.step}: ${stuck.answer}. ${stuck.fix}`.slice(0, LONGEST_TROUBLE) }),
    ...(configFault && { configFault: configFault.slice(0, LONGEST_TROUBLE) }),
  };
}

function pastRunOf(report: Report | undefined): PastRun | undefined {
  return (
    report && { outcome: report.outcome, at: report.startedAt, bootId: report.bootId, reason: whyDegraded(report) }
  );
}
