/** A busy server's request to be left alone for a while. It travels as `retryAfterMs` on an error, or on its cause. */
import type { IncomingHttpHeaders } from "node:http";
import type { Clock } from "./clock.ts";
import { fieldsOf, numberOf } from "./untrusted.ts";

/** The most that the API server's priority and fairness asks for. More comes from a proxy or a webhook. */
const LONGEST_MS = 32_000;

/** A shutdown goes no longer than this without asking the API, which may be gone later. */
export const SHUTDOWN_GAP_MS = 2000;

/**
 * The header has seconds or a date, and a Kubernetes Status has seconds in its details. As for client-go, they count
 * only with 429 or a server error. Undefined if neither asks for a wait.
 */
export function readRetryAfterMs(code: number, headers: IncomingHttpHeaders, status?: unknown): number | undefined {
  if (code !== 429 && code < 500) return undefined;
  const { "retry-after": header = "", date = "" } = headers;
  const headerMs = header.endsWith("GMT")
    ? Date.parse(header) - (Date.parse(date) || Date.now())
    : Number(header) * 1000;
  const statusMs = (numberOf(fieldsOf(status, "details")["retryAfterSeconds"]) ?? 0) * 1000;
  return [headerMs, statusMs].find((ms) => ms > 0);
}

/** 0 if no wait was asked for. With jitter, so that the nodes which a server turned away together do not return so. */
export function askedPauseMs(error: unknown): number {
  if (!(error instanceof Error)) return 0;
  const { retryAfterMs = 0 } = error as { retryAfterMs?: number };
  return retryAfterMs > 0 ? Math.min(retryAfterMs, LONGEST_MS) * (1 + Math.random() / 10) : askedPauseMs(error.cause);
}

/** Takes at most half of the time that is left until `untilMs`, so that a wait never costs the last try. */
export async function waitAsAsked(clock: Clock, ms: number, untilMs: number, signal?: AbortSignal): Promise<void> {
  if (ms > 0) await clock.sleep(Math.min(ms, (untilMs - clock.nowMs()) / 2), signal);
}

/** A rejection handler for a poll that must end by `untilMs`: it waits as the server has asked, and says false. */
export function notYet(clock: Clock, untilMs: number, signal?: AbortSignal): (error: unknown) => Promise<false> {
  return (error) => waitAsAsked(clock, askedPauseMs(error), untilMs, signal).then(() => false);
}
