import pLimit from "p-limit";
import type { Clock } from "../base/clock.ts";
import type { Api, ApiRequest } from "../kube/client.ts";
import { LEASES_PATH } from "../kube/leases.ts";

/** On a healthy node, the rest of one a minute goes to the pod watch, the webhooks and the node's status. */
export const REQUESTS_PER_MINUTE = { healthy: 0.125, failing: 0.75 };
/** Enough to repeat every request once, as after a boot at which the API was not quite ready. */
const MOST_SAVED = 40;
/** The cheap checks can use up the whole allowance on some nodes, and must not keep the costly ones away for good. */
const LONGEST_WAIT_MS = 8 * 3_600_000;
/** Each further request at a time takes a connection of its own, with a handshake and its memory. */
const AT_ONCE = 4;

/** Counts requests against an allowance that grows with time. It refuses none: the caller asks `affords` first. */
export class RationedApi implements Api {
  readonly #api: Api;
  readonly #clock: Clock;
  readonly #inTurn = pLimit(AT_ONCE);
  #allowance = MOST_SAVED;
  #reckonedAtMs: number;
  #affordedAtMs: number;

  constructor(api: Api, clock: Clock) {
    this.#api = api;
    this.#clock = clock;
    this.#reckonedAtMs = this.#affordedAtMs = clock.nowMs();
  }

  /** While a check fails the allowance grows faster, so that a fix is seen sooner. */
  affords(requests: number, node: keyof typeof REQUESTS_PER_MINUTE): boolean {
    const nowMs = this.#clock.nowMs();
    const earned = ((nowMs - this.#reckonedAtMs) / 60_000) * REQUESTS_PER_MINUTE[node];
    this.#allowance = Math.min(MOST_SAVED, Math.max(0, this.#allowance) + earned);
    this.#reckonedAtMs = nowMs;
    if (this.#allowance < Math.min(requests, MOST_SAVED) && nowMs - this.#affordedAtMs < LONGEST_WAIT_MS) return false;
    this.#affordedAtMs = nowMs;
    return true;
  }

  request(request: ApiRequest): Promise<unknown> {
    this.#allowance--;
    // The page of Leases has a short deadline of its own.
    return request.path === LEASES_PATH ? this.#api.request(request) : this.#inTurn(() => this.#api.request(request));
  }

  stream(request: ApiRequest): Promise<NodeJS.ReadableStream> {
    this.#allowance--;
    return this.#api.stream(request);
  }
}
